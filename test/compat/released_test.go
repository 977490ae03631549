package compat

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

var record = flag.String("record", "", "write what this program offers to testdata/released/`COMMIT`.txt")

// surface is a set of facts that a user's program can rely on.
type surface map[string]bool

func (s surface) add(words ...string) { s[strings.Join(words, " ")] = true }

func TestNothingReleasedIsGone(t *testing.T) {
	today := surface{}
	node := testcluster.Start(t, testcluster.Config{Nodes: 1, TLS: true})
	today.addCommand(t)
	today.addExitCodes(t, node)
	today.addRoutes(t, node.Nodes[0])
	today.addMetrics(t, testcluster.Start(t, testcluster.Config{TLS: true}))
	if *record != "" {
		list := strings.Join(slices.Sorted(maps.Keys(today)), "\n") + "\n"
		must.Do(t, os.WriteFile(filepath.Join("testdata", "released", *record+".txt"), []byte(list), 0o644))
	}

	lists := must.Get(filepath.Glob("testdata/released/*.txt"))
	if len(lists) == 0 {
		t.Fatal("testdata/released lists no release")
	}
	for _, list := range lists {
		for line := range strings.Lines(string(must.Get(os.ReadFile(list)))) {
			if fact := strings.TrimSpace(line); !today[fact] {
				t.Errorf("%s has this, and today's program does not: %s", list, fact)
			}
		}
	}
}
