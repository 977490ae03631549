package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

var seedFlag = flag.Uint64("seed", 1, "the seed of the first round; the next has one more")

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can overlap.
	if err := flag.Set("test.parallel", "6"); err != nil {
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

// TestFaults is the short run: every fault once, shared between a cluster of
// three and one of five, under light load.
func TestFaults(t *testing.T) {
	t.Parallel()
	faults := deck(*seedFlag)
	for size, share := range map[int][]fault{3: faults[:len(faults)/2], 5: faults[len(faults)/2:]} {
		t.Run(fmt.Sprintf("%d nodes", size), func(t *testing.T) {
			t.Parallel()
			t.Log(play(t, plan{
				seed: *seedFlag, nodes: size, faults: share,
				longestFault: time.Second, answersPerFault: 200, snapshotEntries: 40, clientCells: 1, rest: 200 * time.Millisecond,
			}))
		})
	}
}
