// Package millis converts between durations and the whole milliseconds that
// the API uses.
package millis

import "time"

// Duration returns ms milliseconds.
func Duration(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
