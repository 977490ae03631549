package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const moduleRoot = "../.."

// plant is a bug, made by one substitution in a build overlay. The source on
// disk is never changed.
type plant struct {
	name, file string
	old, new   string
	// caughtBy lists the checkers, one of which must object. With none, the bug
	// is for the simulation in package fsm to catch.
	caughtBy []string
}

func plants() []plant { return slices.Concat(fsmPlants(), raftPlants()) }

// overlay writes the planted file, and returns the flag that builds with it.
func (p plant) overlay(t *testing.T) string {
	t.Helper()
	original, err := filepath.Abs(filepath.Join(moduleRoot, p.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(original)
	if count := strings.Count(string(source), p.old); err != nil || count != 1 {
		t.Fatalf("%s has %q %d times, not once (%v): bring the plant %q up to date", p.file, p.old, count, err, p.name)
	}
	dir := t.TempDir()
	planted, list := filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json")
	for file, text := range map[string]string{
		planted: strings.Replace(string(source), p.old, p.new, 1),
		list:    compact(struct{ Replace map[string]string }{map[string]string{original: planted}}),
	} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return "-overlay=" + list
}

// TestPlantsStillMatch tells whoever edits a planted line, without the wait for
// TestSlowPlantedBugs.
func TestPlantsStillMatch(t *testing.T) {
	for _, p := range plants() {
		p.overlay(t)
	}
}
