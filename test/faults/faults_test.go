package faults

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

var seedFlag = flag.Uint64("seed", 1, "the seed of the first round; the next has one more")

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can overlap. With the
	// race detector they do not: a round needs both cores of a small machine.
	parallel := "6"
	if testcluster.Race() {
		parallel = "1"
	}
	if err := flag.Set("test.parallel", parallel); err != nil {
		panic(err)
	}
	m.Run()
}

// deck returns every fault once, in a seeded order.
func deck(seed uint64) []fault {
	faults := allFaults()
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

// partition returns the faults that match, and the rest.
func partition(faults []fault, matches func(fault) bool) (matching, rest []fault) {
	return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !matches(f) }), slices.DeleteFunc(slices.Clone(faults), matches)
}

// halves deals a deck to two rounds. Only the first needs API keys.
func halves(seed uint64) (secure, plain []fault) {
	secure, plain = partition(deck(seed), func(f fault) bool { return f.secure })
	more := (len(plain) - len(secure)) / 2
	return append(secure, plain[:more]...), plain[more:]
}

// upgrading turns a plan into an upgrade, with half of its faults before the switch.
func (p plan) upgrading() plan {
	late, early := partition(p.faults, func(f fault) bool { return f.format2 })
	before := min(len(early), len(p.faults)/2)
	p.mixedFaults, p.faults = early[:before], slices.Concat(early[before:], late)
	return p
}

var lightLoad = load{
	longestFault: 700 * time.Millisecond, answersPerFault: 180, snapshotEntries: 40, clientCells: 1,
	rest: 300 * time.Millisecond, batchSize: 4, floodBatches: 1,
}

// TestFaults is the short run: every fault once, shared between a cluster of
// three and one of five, under light load.
func TestFaults(t *testing.T) {
	t.Parallel()
	secure, plain := halves(*seedFlag)
	for name, p := range map[string]plan{
		"3 nodes with TLS and keys": {seed: *seedFlag, nodes: 3, faults: secure, secure: true, load: lightLoad},
		"5 nodes":                   {seed: *seedFlag, nodes: 5, faults: plain, load: lightLoad},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Log(play(t, p))
		})
	}
}
