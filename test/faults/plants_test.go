package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	moduleRoot = "../.."
	// plantVariable names the one planted bug that takes effect.
	plantVariable = "PLANTED_BUG"
)

// plant is a bug, made by one substitution in a build overlay. The source on
// disk is never changed. One program has all the bugs, to spare a build for each:
// PLANTED, in the new text, is true only if plantVariable names this one.
type plant struct {
	name, file string
	old, new   string
	// faults are those of the round that is to expose the bug. upgrade says that the
	// round begins on the last release.
	faults  []string
	upgrade bool
	// caughtBy lists the checkers, one of which must object. With none, the bug
	// is for the simulation in package fsm to catch.
	caughtBy []string
}

// plantAll writes the planted files, and returns the flag that builds with them.
func plantAll(t *testing.T) string {
	t.Helper()
	sources := map[string]string{}
	for i, p := range plants() {
		path, err := filepath.Abs(filepath.Join(moduleRoot, p.file))
		if _, read := sources[path]; !read && err == nil {
			var source []byte
			source, err = os.ReadFile(path)
			sources[path] = string(source)
		}
		if count := strings.Count(sources[path], p.old); err != nil || count != 1 {
			t.Fatalf("%s has %q %d times, not once (%v): bring the plant %q up to date", p.file, p.old, count, err, p.name)
		}
		variable, dir := fmt.Sprint("planted", i), filepath.Dir(path)
		sources[path] = strings.Replace(sources[path], p.old, strings.ReplaceAll(p.new, "PLANTED", variable), 1)
		sources[filepath.Join(dir, variable+".go")] = fmt.Sprintf("package %s\nimport \"os\"\nvar %s = os.Getenv(%q) == %q\n",
			filepath.Base(dir), variable, plantVariable, p.name)
	}
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name, text string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for path, source := range sources {
		replace[path] = write(fmt.Sprint(len(replace), ".go"), source)
	}
	return "-overlay=" + write("overlay.json", compact(struct{ Replace map[string]string }{replace}))
}

// TestPlantsStillMatch tells whoever edits a planted line, without the wait for
// TestSlowPlantedBugs.
func TestPlantsStillMatch(t *testing.T) {
	plantAll(t)
	for _, p := range plants() {
		faultsNamed(p.faults...) // panics on a name that is gone
	}
}
