// Package millis converts between durations and the whole milliseconds that
// the API uses.
package millis

import "time"

// Duration returns ms milliseconds.
func Duration(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

// RoundUp returns d in milliseconds. It rounds away from zero, so that no
// duration turns into the zero that means "none".
func RoundUp(d time.Duration) int64 {
	ms := d.Milliseconds()
	if rest := d % time.Millisecond; rest > 0 {
		ms++
	} else if rest < 0 {
		ms--
	}
	return ms
}
