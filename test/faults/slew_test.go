package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// The rates at which chrony, by default, may run a clock while it corrects it.
const (
	fastestSlew = 1.083
	slowestSlew = 0.917
)

// clocks sets the rate of each node's monotonic clock, as its cluster clock reads
// it. The nodes must run a program with failpoints.
type clocks struct {
	t   *testing.T
	dir string
}

// slewableBinary returns the program for such nodes, or the one with a planted bug
// if there is one.
func slewableBinary(t *testing.T) string {
	if planted := os.Getenv("PICKET_TEST_BINARY"); planted != "" {
		return planted
	}
	return testcluster.FailpointBinary(t)
}

// newClocks must be called before the nodes start.
func newClocks(t *testing.T, all nodes) clocks {
	c := clocks{t, t.TempDir()}
	for _, n := range all {
		n.Env = append(n.Env, "PICKET_CLOCK_SLEW_FILE="+filepath.Join(c.dir, n.Name))
	}
	return c
}

func (c clocks) slew(n *testcluster.Node, rate float64) {
	if err := os.WriteFile(filepath.Join(c.dir, n.Name), fmt.Append(nil, rate), 0o600); err != nil {
		c.t.Fatal(err)
	}
}

// slewClocks makes most clocks fast, which is what could end a lease early. Like a
// real correction it goes on for long: no repair undoes it.
func (r *round) slewClocks() {
	for _, n := range r.cluster.Nodes {
		r.clocks.slew(n, pick(r.rng, []float64{fastestSlew, fastestSlew, fastestSlew, slowestSlew}))
	}
}

// TestSlewedClock lets a lease run out on a leader whose clock is fast. If the
// leader believed that clock, the rival would be granted 230 ms early.
func TestSlewedClock(t *testing.T) {
	t.Parallel()
	cluster := testcluster.New(t, testcluster.Config{Nodes: 1, Binary: slewableBinary(t)})
	node := cluster.Nodes[0]
	newClocks(t, cluster.Nodes).slew(node, fastestSlew)
	node.Start()
	node.WaitReady()
	c := newCaller(newWire(t, cluster.Nodes), rand.New(rand.NewPCG(*seedFlag, 0)))
	for _, ttl := range []time.Duration{3 * time.Second, time.Hour} {
		if c.acquire(t.Context(), claimOn("slew/a", ttl, time.Minute)) == nil {
			t.Fatalf("the claim with a TTL of %v was not granted", ttl)
		}
	}
	if err := checkAnswers(gather(c.wire.history.ops), c.wire.history); err != nil {
		t.Error(err)
	}
}
