package fsm_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/picketlock/picket/fsm"
)

// fataler is what testing.T and rapid.T have in common.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func written(t fataler, snap *fsm.Snapshot) []byte {
	t.Helper()
	var buf bytes.Buffer
	if n, err := snap.WriteTo(&buf); err != nil || n != int64(buf.Len()) {
		t.Fatalf("write a snapshot: counted %d of %d bytes, error %v", n, buf.Len(), err)
	}
	return buf.Bytes()
}

func restored(t fataler, data []byte) *fsm.State {
	t.Helper()
	state, err := fsm.Restore(bytes.NewReader(data))
	if err == nil {
		err = state.Check()
	}
	if err != nil {
		t.Fatalf("restore a snapshot: %v", err)
	}
	return state
}

// TestReplayAndSnapshotReachTheSameState runs three nodes: one applies the
// entries as made, one decodes them from the log, and one is rebuilt from its
// snapshot again and again. Budgets and limits are often tight, so that
// snapshots also catch work that is half done.
func TestReplayAndSnapshotReachTheSameState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, leader, replayed, rebuilt := newTraffic(t), fsm.New(), fsm.New(), fsm.New()
		budget, maxClaims := []int{noBudget, 1, 3, 8}[even(t, 4)], []int{1000, 1000, 6}[even(t, 3)]
		g.run(func(e *fsm.Entry) fsm.Output {
			e.Budget, e.MaxClaims = budget, maxClaims
			logged, err := fsm.DecodeEntry(e.Encode())
			if err != nil {
				t.Fatal(err)
			}
			// Raft writes a snapshot out while later entries apply.
			before, late := written(t, leader.Snapshot()), rebuilt.Snapshot()
			out := leader.Apply(e.Term, e)
			for name, node := range map[string]*fsm.State{"replay": replayed, "snapshot and replay": rebuilt} {
				if got := node.Apply(e.Term, logged); !reflect.DeepEqual(got, out) {
					t.Fatalf("%s gave %+v, not %+v", name, got, out)
				}
				sameState(t, name, node, leader)
			}
			if !bytes.Equal(written(t, late), before) {
				t.Fatal("a later entry changed a snapshot")
			}
			if g.chance(25) {
				rebuilt = restored(t, written(t, rebuilt.Snapshot()))
			}
			return out
		})
	})
}

// sameState compares views as well as snapshots, which would agree on a field
// that both had dropped.
func sameState(t fataler, name string, got, want *fsm.State) {
	t.Helper()
	if !bytes.Equal(written(t, got.Snapshot()), written(t, want.Snapshot())) {
		t.Fatalf("%s gives another snapshot", name)
	}
	views := func(s *fsm.State) []any {
		events, _ := s.Events(s.Revision() - min(s.Revision(), 8))
		return []any{s.Format(), s.Digest(), s.Now(), s.Stats(), s.Locks([]string{""}, "", 100), s.Sessions("", 100), slices.Collect(events)}
	}
	if a, b := views(got), views(want); !reflect.DeepEqual(a, b) {
		t.Fatalf("%s shows\n%+v\nnot\n%+v", name, a, b)
	}
}

// TestPromisesHoldOnATightBudget covers what the model cannot predict: entries
// that leave expiries, grants and commands for later.
func TestPromisesHoldOnATightBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, state, budget := newTraffic(t), fsm.New(), 1+even(t, 6)
		admitted := map[string]fsm.Command{}
		var arrivals []string
		apply := func(e *fsm.Entry) fsm.Output {
			e.Budget = budget
			out := state.Apply(e.Term, e)
			if err := state.Check(); err != nil {
				t.Fatal(err)
			}
			for i, cmd := range e.Commands {
				r := out.Results[i]
				if _, known := admitted[cmd.ID]; cmd.Op == fsm.OpAcquire && !known && r.Refusal == nil && !r.Deferred {
					admitted[cmd.ID], arrivals = cmd, append(arrivals, cmd.ID)
				}
			}
			observe(t, state, admitted, arrivals).checkPromises()
			return out
		}
		g.run(apply)
		for range 1000 {
			if _, due := state.NextDeadline(); !due {
				break
			}
			apply(&fsm.Entry{Term: g.term})
		}
		if stats := state.Stats(); stats.Locks+stats.Holders+stats.Waiters+stats.Sessions > 0 {
			t.Fatalf("the work left over is never finished: %+v", stats)
		}
	})
}

// observe returns a model of the claims that the state's views show.
func observe(t *rapid.T, state *fsm.State, admitted map[string]fsm.Command, arrivals []string) *model {
	tokens := map[string]uint64{}
	for _, lock := range lockNames {
		view := state.Lock(lock)
		for _, h := range view.Holders {
			tokens[h.Label] = h.Token
		}
		for _, w := range view.Waiters {
			tokens[w.Label] = 0
		}
	}
	m := newModel(t.Fatalf)
	for _, id := range arrivals {
		if token, ok := tokens[id]; ok {
			m.claims = append(m.claims, &modelClaim{Command: admitted[id], token: token})
		}
	}
	return m
}
