package client

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// The raw clock is read at most every rawSampleEvery, since that takes a
	// system call. What a slew adds in that time is far inside a lease's margin.
	rawSampleEvery = 20 * time.Millisecond
	// A sample that took longer than rawSampleError is taken again.
	rawSampleError = 100 * time.Microsecond
	rawSampleTries = 3
)

// leaseClock runs at the faster of two clocks' rates. The steady clock may count
// a suspend, but NTP slews it, chrony by up to 8.3%. The raw clock is never
// slewed, but stops in a suspend.
//
// Invariant: between any two readings, at least as much time passes on it as on
// either clock, give or take one sample. So neither fault makes a lease last longer.
type leaseClock struct {
	steady func() instant
	raw    func() (time.Duration, bool)

	lead      atomic.Int64 // all the time that the raw clock has gained, added up
	sampledAt atomic.Int64 // on the steady clock

	mu     sync.Mutex
	offset time.Duration // raw less steady, at the last sample
}

// newLeaseClock returns the clock to count leases on, and the share of each
// lease to give up for its errors.
func newLeaseClock(steady func() instant, raw func() (time.Duration, bool)) (now func() instant, driftShare time.Duration) {
	if _, ok := raw(); !ok {
		return steady, slewedDriftShare
	}
	c := &leaseClock{steady: steady, raw: raw}
	at, offset := c.sample()
	c.sampledAt.Store(int64(at))
	c.offset = offset
	return c.now, rawDriftShare
}

func (c *leaseClock) now() instant {
	at := c.steady()
	if at-instant(c.sampledAt.Load()) >= rawSampleEvery {
		c.catchUp()
	}
	return at + time.Duration(c.lead.Load())
}

func (c *leaseClock) catchUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	at, offset := c.sample()
	c.lead.Add(int64(max(offset-c.offset, 0)))
	c.offset = offset
	c.sampledAt.Store(int64(at)) // last, so that whoever skips catchUp sees the lead
}

// sample reads both clocks at one moment. A pause between the two readings
// would look like a gain of the raw clock.
func (c *leaseClock) sample() (at instant, offset time.Duration) {
	for try := 1; ; try++ {
		at = c.steady()
		raw, _ := c.raw()
		if c.steady()-at < rawSampleError || try == rawSampleTries {
			return at, raw - at
		}
	}
}
