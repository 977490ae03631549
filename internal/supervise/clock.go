//go:build linux || darwin || freebsd

package supervise

import (
	"time"

	"golang.org/x/sys/unix"
)

// instant is a reading of a monotonic clock that all processes share. Deadlines are
// sent as instants, because a relative time would grow by any pause between sending
// and receiving it.
type instant = time.Duration

func readClock(id int32) instant {
	var t unix.Timespec
	if err := unix.ClockGettime(id, &t); err != nil {
		panic(err) // only an unknown clock fails
	}
	return instant(t.Nano())
}

func now() instant { return readClock(sharedClock) }

// rawNow is a variable so that a test can make the two clocks run at different rates.
var rawNow = func() instant { return readClock(rawClock) }

// deadline is the end of a lease on two clocks, and passes when either reaches it.
// The shared clock counts suspend, but NTP can slow it by several percent. The raw
// clock is never slewed, but it stops during suspend and has no kernel timers.
type deadline struct{ Shared, Raw instant }

// deadlineAt reads the clocks first, so that a pause between the readings makes the
// result early and never late.
func deadlineAt(t time.Time) deadline {
	shared, raw := now(), rawNow()
	left := time.Until(t)
	return deadline{Shared: shared + left, Raw: raw + left}
}

// earliest returns the shared clock's reading at the deadline, if both clocks run
// at the same rate from now on.
func (d deadline) earliest() instant { return min(d.Shared, now()+d.Raw-rawNow()) }
