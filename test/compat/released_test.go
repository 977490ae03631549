package compat

import (
	"errors"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

var record = flag.String("record", "", "list what this source offers in testdata/released, as `RELEASE`.txt")

// surface is a set of facts that a user's program can rely on.
type surface map[string]bool

func (s surface) add(words ...string) { s[strings.Join(words, " ")] = true }

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, stderr.String())
	}
	return string(out)
}

func TestNothingReleasedIsGone(t *testing.T) {
	today := surface{}
	node := testcluster.Start(t, testcluster.Config{Nodes: 1, TLS: true})
	today.addCommand(t)
	today.addExitCodes(t, node)
	today.addRoutes(t, node.Nodes[0])
	today.addMetrics(t, testcluster.Start(t, testcluster.Config{TLS: true}))
	today.addOptionalMetrics(t)
	today.addRedis(t, testcluster.Start(t, testcluster.Config{Nodes: 1, Redis: true}).Nodes[0])
	today.addGoNames(t)
	today.check(t, "testdata/released")
}

// check fails for each fact that a list in the folder has, and s lacks. With
// -record, it first adds a list. It never replaces one.
func (s surface) check(t *testing.T, folder string) {
	if *record != "" {
		must.Do(t, os.MkdirAll(folder, 0o755))
		file, err := os.OpenFile(filepath.Join(folder, *record+".txt"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		must.Do(t, err)
		_, err = file.WriteString(strings.Join(slices.Sorted(maps.Keys(s)), "\n") + "\n")
		must.Do(t, errors.Join(err, file.Close()))
	}

	lists := must.Get(filepath.Glob(folder + "/*.txt"))
	if len(lists) == 0 {
		t.Fatalf("%s lists no release", folder)
	}
	for _, list := range lists {
		for line := range strings.Lines(string(must.Get(os.ReadFile(list)))) {
			if fact := strings.TrimSpace(line); !s[fact] {
				t.Errorf("%s has this, and today's program does not: %s", list, fact)
			}
		}
	}
}
