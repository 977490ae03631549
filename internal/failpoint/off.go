//go:build !failpoints

// Package failpoint lets tests inject faults into a real picket process.
//
// It does nothing unless the program is built with -tags failpoints, which no
// release is. In such a build, three variables take effect:
//
//	PICKET_FAILPOINT        the name of a point at which the process kills itself
//	PICKET_CLOCK_SLEW_FILE  a file that holds the monotonic clock's rate, such as 1.083
//	PICKET_DISK_DELAY_FILE  a file that holds the milliseconds to add to each write of the log
package failpoint

import "time"

// Reach marks a point at which a test can have the process killed.
func Reach(string) {}

// Slew returns how far the monotonic clock has moved in an interval, if a test
// has changed its rate.
func Slew(interval time.Duration) time.Duration { return interval }

// DelayWrite sleeps before a write of the log, if a test has slowed the disk.
func DelayWrite() {}
