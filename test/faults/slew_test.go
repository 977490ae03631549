package faults

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// The rates at which chrony, by default, may run a clock while it corrects it.
const (
	fastestSlew = 1.083
	slowestSlew = 0.917
)

// slewClocks makes most clocks fast, which is what could end a lease early. Like a
// real correction it goes on for long: no repair undoes it.
func (r *round) slewClocks() {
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

// TestSlewedClock lets a lease run out on a leader whose clock is fast. If the
// leader believed that clock, the rival would be granted 230 ms early.
func TestSlewedClock(t *testing.T) {
	t.Parallel()
	cluster := testcluster.New(t, testcluster.Config{Nodes: 1, Binary: failpointBinary(t)})
	node := cluster.Nodes[0]
	newKnob(t, cluster.Nodes, clockRateVariable).set(node, fastestSlew)
	node.Start()
	node.WaitReady()
	c := newCaller(newWire(t, cluster.Nodes, access{}), rand.New(rand.NewPCG(*seedFlag, 0)))
	for _, ttl := range []time.Duration{3 * time.Second, time.Hour} {
		if c.acquire(t.Context(), claimOn("slew/a", ttl, time.Minute)) == nil {
			t.Fatalf("the claim with a TTL of %v was not granted", ttl)
		}
	}
	if err := checkAnswers(gather(c.wire.history.ops), c.wire.history); err != nil {
		t.Error(err)
	}
}
