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
)

// plantRounds is how many short runs a bug gets in which to show itself.
const plantRounds = 12

func TestSlowMassExpiry(t *testing.T) { massExpiry(t, 100_000) }

// TestSlowPlantedBugs shows that the checkers can fail.
func TestSlowPlantedBugs(t *testing.T) {
	for _, p := range plants() {
		t.Run(p.name, func(t *testing.T) {
			if p.caughtBy == nil {
				catchInSimulation(t, p)
			} else {
				catchInCluster(t, p)
			}
		})
	}
}

func goCommand(t *testing.T, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = moduleRoot
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func catchInSimulation(t *testing.T, p plant) {
	out, err := goCommand(t, "test", p.overlay(t), "-run", "^TestSimulatedLeasesEndOnTime$", "./fsm")
	if err == nil || !strings.Contains(out, "a lease ended early") {
		t.Fatalf("the simulation missed it: %v\n%s", err, out)
	}
	t.Log("caught by the simulation")
}

func catchInCluster(t *testing.T, p plant) {
	binary := filepath.Join(t.TempDir(), "picket")
	if out, err := goCommand(t, "build", p.overlay(t), "-tags=failpoints", "-buildvcs=false", "-o", binary, "./cmd/picket"); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	for seed := *seedFlag; seed < *seedFlag+plantRounds; seed++ {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFaults$", fmt.Sprint("-seed=", seed))
		cmd.Env = append(os.Environ(), "PICKET_TEST_BINARY="+binary, "TMPDIR="+t.TempDir())
		out, err := cmd.CombinedOutput()
		objected := slices.Compact(slices.Sorted(slices.Values(checkersIn(string(out)))))
		if slices.ContainsFunc(objected, func(checker string) bool { return slices.Contains(p.caughtBy, checker) }) {
			t.Logf("caught at seed %d by %v", seed, objected)
			return
		}
		if err != nil {
			t.Logf("seed %d failed, but by none of %v:\n%s", seed, p.caughtBy, out)
		}
	}
	t.Errorf("%d runs missed it", plantRounds)
}
