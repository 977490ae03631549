//go:build !linux

package clock

import "time"

// Raw reports that this system has no CLOCK_MONOTONIC_RAW that Picket can read.
func Raw() (time.Duration, bool) { return 0, false }
