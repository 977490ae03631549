//go:build soak

package faults

import (
	"flag"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

var (
	soakFlag     = flag.Duration("soak", 30*time.Minute, "TestSoak starts no round after this long")
	clustersFlag = flag.Int("clusters", 3, "how many rounds TestSoak plays side by side")
	batchFlag    = flag.Int("batch", 96, "the size of TestSoak's batches: more gives more calls for each fault")
)

// soakPlan gives a seed half of the faults. Odd seeds have TLS and keys, multiples
// of three have five nodes, and multiples of five are upgrades.
func soakPlan(seed uint64) plan {
	p := plan{seed: seed, nodes: 3, secure: seed%2 == 1, load: load{
		longestFault: 1500 * time.Millisecond, answersPerFault: 1000, snapshotEntries: 120, clientCells: 1,
		rest: 100 * time.Millisecond, batchSize: *batchFlag, floodBatches: 4,
	}}
	secure, plain := halves(seed / 2)
	if p.faults = plain; p.secure {
		p.faults = secure
	}
	if seed%3 == 0 {
		p.nodes = 5
	}
	if seed%5 == 0 {
		return p.upgrading()
	}
	return p
}

// TestSoak plays rounds with consecutive seeds until its time is up or one fails.
// Only the rounds that pass count towards its totals.
func TestSoak(t *testing.T) {
	testcluster.Released(t) // a round that skipped for want of it would count as a pass
	var mu sync.Mutex
	total, next, began := newTally(), *seedFlag, time.Now()
	var lanes sync.WaitGroup
	for range *clustersFlag {
		lanes.Go(func() {
			for time.Since(began) < *soakFlag && !t.Failed() {
				mu.Lock()
				seed := next
				next++
				mu.Unlock()
				var result tally
				if t.Run(fmt.Sprintf("seed %d", seed), func(t *testing.T) { result = play(t, soakPlan(seed)) }) {
					mu.Lock()
					total.add(result)
					t.Logf("so far: %v", total)
					mu.Unlock()
				}
			}
		})
	}
	lanes.Wait()
	t.Logf("faults by kind: %v", total.faults)
	t.Logf("TOTAL of seeds %d to %d: seconds=%.0f cpu_seconds=%.0f %v", *seedFlag, next-1, time.Since(began).Seconds(), cpuTime(t).Seconds(), total)
}

func (t *tally) add(other tally) {
	t.underFaults += other.underFaults
	for name, count := range other.faults {
		t.faults[name] += count
	}
	for name, count := range other.totals {
		t.totals[name] += count
	}
}

// cpuTime is what this process and the nodes that have ended have used.
func cpuTime(t *testing.T) (used time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		if err := syscall.Getrusage(who, &usage); err != nil {
			t.Error(err)
		}
		used += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return used
}
