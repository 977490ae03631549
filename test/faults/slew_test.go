package faults

import (
	"context"
	"slices"
	"time"

	"github.com/picketlock/picket/internal/clock"
)

// The rates at which chrony, by default, may run a clock while it corrects it.
const (
	fastestSlew = 1.083
	slowestSlew = 0.917
)

// slewClocks makes most clocks fast, which is what could end a lease early. Like a
// real correction it goes on for long: no repair undoes it. Picket withstands it only
// where there is a raw clock.
func (r *round) slewClocks() {
	_, hasRawClock := clock.Raw()
	if r.faultMissed = !hasRawClock || !slices.ContainsFunc(r.cluster.Nodes, hasLiveFailpoints); r.faultMissed {
		return
	}
	for _, n := range r.cluster.Nodes {
		r.clockRates.set(n, pick(r.rng, []float64{fastestSlew, fastestSlew, fastestSlew, slowestSlew}))
	}
}

// startLapsingHolders starts two workers that let each lease run out while the other
// waits. Other holders seldom do, and a fast clock shows only then.
func (r *round) startLapsingHolders() {
	const ttl = 1500 * time.Millisecond
	for range 2 {
		c := newCaller(r.wire, split(r.rng))
		r.crew.repeat(func(ctx context.Context) {
			claim := claimOn("lapsing/a", ttl, patientWait)
			if c.acquire(ctx, claim) != nil && !clock.Sleep(r.crew.stop, ttl) {
				c.release(ctx, claim.ID)
			}
		})
	}
}
