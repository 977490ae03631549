package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// tally counts what a round, or a soak, went through.
type tally struct {
	rounds      int
	underFaults time.Duration
	faults      map[string]int
	// answered calls are the checked operations. The rest had an unknown outcome.
	answered, unknown int64
	mishaps           int64
	events            int
	increments, stale int
	installs          int
	elections         int
}

func newTally() tally { return tally{faults: map[string]int{}} }

func (r *round) count(increments int) {
	h, t := r.wire.history, &r.tally
	t.rounds, t.events, t.mishaps = 1, len(h.events), r.wire.mishaps.Load()
	t.answered = h.answered.Load()
	t.unknown = int64(len(h.ops)) - t.answered
	t.increments, t.stale = increments, r.counters.refused
	for _, log := range r.logs {
		t.installs += strings.Count(log, "Installed remote snapshot")
		t.elections += strings.Count(log, "election won")
	}
}

func (t tally) String() string {
	faults := 0
	for _, count := range t.faults {
		faults += count
	}
	return fmt.Sprintf("%d rounds, %v under faults, %d faults, %d calls answered, %d with an unknown outcome, "+
		"%d messages lost, delayed or doubled, %d events, %d elections, %d snapshots installed, %d fenced increments, %d stale holders fenced off",
		t.rounds, t.underFaults.Round(time.Second), faults, t.answered, t.unknown, t.mishaps, t.events, t.elections, t.installs, t.increments, t.stale)
}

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
		"events.jsonl": jsonLines(h.events), "handles.jsonl": jsonLines(h.handles),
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
