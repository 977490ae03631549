package faults

import (
	"context"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// slowDisks delays each write of the log on some nodes or all. The longest delay
// makes a leader give up its lead.
func (r *round) slowDisks() {
	some := r.shuffled()[r.rng.IntN(len(r.cluster.Nodes)):]
	r.faultMissed = !slices.ContainsFunc(some, hasLiveFailpoints)
	for _, n := range some {
		r.diskDelays.set(n, pick(r.rng, []float64{20, 100, 400, 1300}))
	}
}

// damage kills a node, and flips a bit in one of its files or cuts that short. The
// node must refuse the folder, which is then emptied, or be whole: the checkers
// judge that. Like wipe, it begins and ends with every voter in place.
func (r *round) damage() {
	r.awaitVoters()
	n := pick(r.rng, r.cluster.Nodes)
	n.Kill()
	r.damageFile(pick(r.rng, filesIn(n.DataDir)))
	r.restart(n)
	testcluster.Eventually(r.t, n.Name+" to be ready or to exit", func(ctx context.Context) error {
		if n.Exited() {
			return nil
		}
		return n.Do(ctx, http.MethodGet, "/readyz", nil, nil)
	})
	if n.Exited() {
		if !strings.Contains(n.Log(), "empty the folder") {
			r.t.Fatal(violated("damage", "%s exited, and did not give the remedy: %s", n.Name, n.Log()))
		}
		r.tally.totals["damaged_folders_refused"]++
		n.Wipe()
		r.startAgain(n)
	}
	r.awaitVoters()
}

func (r *round) damageFile(path string) {
	data := must.Get(os.ReadFile(path))
	// Most of a segment is unwritten, so this aims at the rest.
	at := r.rng.IntN(max(1, len(strings.TrimRight(string(data), "\x00"))))
	if chance(r.rng, 25) {
		r.note("cut %s at byte %d", path, at)
		data = data[:at]
	} else {
		r.note("flip a bit in byte %d of %s", at, path)
		data[at] ^= 1 << r.rng.IntN(8)
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		r.t.Fatal(err)
	}
}

// filesIn returns the files under a folder, but for empty ones.
func filesIn(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // an error leaves a file out
		if err == nil && entry.Type().IsRegular() && must.Get(entry.Info()).Size() > 0 {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}
