//go:build slow

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	// plantRounds is how many rounds a bug gets in which to show itself.
	plantRounds = 12
	// plantsAtOnce is how many of those rounds run side by side.
	plantsAtOnce = 3
)

func TestSlowMassExpiry(t *testing.T) { massExpiry(t, 100_000) }

// TestSlowUpgradeUnderFaults plays a round that begins with mixed releases.
func TestSlowUpgradeUnderFaults(t *testing.T) {
	t.Parallel()
	faults, _ := halves(*seedFlag)
	t.Log(play(t, plan{seed: *seedFlag, nodes: 3, faults: faults, secure: true, load: lightLoad}.upgrading()))
}

// TestSlowPlantedBugs shows that the checkers can fail. A round that catches a bug
// fails its test, so each is played by a copy of this process.
func TestSlowPlantedBugs(t *testing.T) {
	t.Parallel()
	if i := slices.IndexFunc(plants(), func(p plant) bool { return p.name == os.Getenv(plantVariable) }); i >= 0 {
		play(t, plants()[i].plan())
		return
	}
	overlay, binary := plantAll(t), filepath.Join(t.TempDir(), "picket")
	if out, err := run(t, nil, "go", "build", "-C", moduleRoot, overlay, "-tags=failpoints", "-buildvcs=false", "-o", binary, "./cmd/picket"); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	slots := make(chan struct{}, plantsAtOnce)
	for _, p := range plants() {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			slots <- struct{}{}
			defer func() { <-slots }()
			env := []string{plantVariable + "=" + p.name, "PICKET_TEST_BINARY=" + binary, "TMPDIR=" + t.TempDir()}
			if p.caughtBy == nil {
				catchInSimulation(t, env, overlay)
			} else {
				catchInCluster(t, env, p)
			}
		})
	}
}

func (p plant) plan() plan {
	round := plan{seed: *seedFlag, nodes: 3, faults: faultsNamed(p.faults...), planted: true, load: lightLoad}
	round.rest = 40 * time.Millisecond
	if p.upgrade {
		round.mixedFaults, round.faults = round.faults, nil
	}
	return round
}

func run(t *testing.T, env []string, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func catchInSimulation(t *testing.T, env []string, overlay string) {
	out, err := run(t, env, "go", "test", "-C", moduleRoot, overlay, "-vet=off", "-run", "^TestSimulatedLeasesEndOnTime$", "./fsm")
	if err == nil || !strings.Contains(out, "a lease ended early") {
		t.Fatalf("the simulation missed it: %v\n%s", err, out)
	}
	t.Log("caught by the simulation")
}

func catchInCluster(t *testing.T, env []string, p plant) {
	for seed := *seedFlag; seed < *seedFlag+plantRounds; seed++ {
		began := time.Now()
		out, _ := run(t, env, os.Args[0], "-test.run=^TestSlowPlantedBugs$", fmt.Sprint("-seed=", seed))
		objected := slices.Compact(slices.Sorted(slices.Values(checkersIn(out))))
		t.Logf("seed %d took %v, and %v objected", seed, time.Since(began).Round(time.Second), objected)
		if slices.ContainsFunc(objected, func(checker string) bool { return slices.Contains(p.caughtBy, checker) }) {
			return
		}
	}
	t.Errorf("none of %v caught it in %d rounds", p.caughtBy, plantRounds)
}
