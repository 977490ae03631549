package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// keepEvidence writes what is needed to understand a failure to a folder that
// outlives the test.
func (r *round) keepEvidence(f *facts) {
	dir, err := os.MkdirTemp("", fmt.Sprintf("picket-faults-%d-", r.plan.seed))
	if err != nil {
		r.t.Error(err)
		return
	}
	h := r.wire.history
	files := map[string]string{
		"faults.txt": r.journal.String(), "calls.jsonl": jsonLines(h.ops),
		"events.jsonl": jsonLines(h.events), "handles.jsonl": jsonLines(h.handles), "counts.jsonl": jsonLines(h.counts),
	}
	for name, log := range r.logs {
		files[name+".log"] = log
	}
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	if r.suspect != nil {
		first, drawErr := r.suspect.draw(f, filepath.Join(dir, "porcupine.html"))
		r.t.Logf("the first that fits no order: %s", first)
		err = errors.Join(err, drawErr)
	}
	if err != nil {
		r.t.Error(err)
	}
	r.t.Logf("-seed %d failed; its history, faults and logs are in %s", r.plan.seed, dir)
}

func jsonLines[T any](items []T) string {
	var text strings.Builder
	for _, item := range items {
		text.WriteString(compact(item) + "\n")
	}
	return text.String()
}
