package faults

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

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
