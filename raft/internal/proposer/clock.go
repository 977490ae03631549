package proposer

import (
	"time"

	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/failpoint"
)

// clusterClock is the cluster time within one term. It is not safe for
// concurrent use.
//
// Invariant: over any span, it advances no more than either the monotonic or the
// raw clock does. NTP can make the monotonic clock run 8.3% fast, which would
// end leases early. The raw clock is free of that, and the monotonic one covers
// hardware that runs fast. The lesser is taken for each interval between
// readings, and not for the term as a whole: a clock that first ran slow could
// otherwise run fast until it had caught up.
type clusterClock struct {
	elapsed func() (monotonic, raw time.Duration) // since the previous call
	time    time.Duration
}

// startClock returns a clock that starts at now.
func startClock(now time.Duration) clusterClock {
	return clusterClock{elapsed: systemClocks(), time: now}
}

func (c *clusterClock) now() time.Duration {
	monotonic, raw := c.elapsed()
	c.time += min(monotonic, raw)
	return c.time
}

// systemClocks measures intervals on this machine's clocks. Without a raw clock,
// the monotonic one stands in for it.
func systemClocks() func() (monotonic, raw time.Duration) {
	last := time.Now()
	lastRaw, hasRaw := clock.Raw()
	// Under testing/synctest, times have no monotonic reading for Round to strip,
	// and the raw clock does not follow the simulated time.
	simulated := last == last.Round(0) //nolint:staticcheck // Equal ignores that difference
	return func() (monotonic, raw time.Duration) {
		now := time.Now()
		monotonic, last = failpoint.Slew(now.Sub(last)), now
		if !hasRaw || simulated {
			return monotonic, monotonic
		}
		nowRaw, _ := clock.Raw()
		raw, lastRaw = nowRaw-lastRaw, nowRaw
		return monotonic, raw
	}
}
