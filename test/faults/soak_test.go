//go:build soak

package faults

import (
	"flag"
	"fmt"
	"testing"
	"time"
)

var soakFlag = flag.Duration("soak", 30*time.Minute, "run TestSoak until the cluster has been under faults for this long")

// TestSoak plays rounds of every fault under full load, on five nodes when the
// seed is a multiple of three. Each round is checked before the next begins.
func TestSoak(t *testing.T) {
	total := newTally()
	for seed := *seedFlag; total.underFaults < *soakFlag; seed++ {
		p := plan{
			seed: seed, nodes: 3, faults: deck(seed),
			longestFault: 2 * time.Second, answersPerFault: 1800, snapshotEntries: 120, clientCells: 3, rest: time.Millisecond,
		}
		if seed%3 == 0 {
			p.nodes = 5
		}
		if !t.Run(fmt.Sprintf("seed %d", seed), func(t *testing.T) { total.add(play(t, p)) }) {
			return
		}
		t.Logf("no violation in %v", total)
	}
	t.Logf("faults by kind: %v", total.faults)
}

func (t *tally) add(other tally) {
	t.rounds += other.rounds
	t.underFaults += other.underFaults
	t.answered += other.answered
	t.unknown += other.unknown
	t.mishaps += other.mishaps
	t.events += other.events
	t.increments += other.increments
	t.stale += other.stale
	t.installs += other.installs
	t.elections += other.elections
	for name, count := range other.faults {
		t.faults[name] += count
	}
}
