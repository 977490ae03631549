// Package clock holds what the server and the client need from time beyond the
// standard library: a sleep that can be cancelled, and a clock that NTP does
// not adjust.
package clock

import (
	"context"
	"time"
)

// Sleep waits for d, and reports whether ctx is still live afterwards.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
