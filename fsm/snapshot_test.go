package fsm_test

import (
	"bytes"
	"io"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/picketlock/picket/fsm"
)

// interleaver is a lock that runs a function each time before it is taken, as if
// another goroutine had got there first.
type interleaver func()

func (first interleaver) Lock() { first() }
func (interleaver) Unlock()     {}

// TestSnapshotInSlicesEqualsSnapshotAtOnce applies entries at each pause of the
// walk. Those entries can even switch the format.
func TestSnapshotInSlicesEqualsSnapshotAtOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, state := newTraffic(t), fsm.New()
		budget := []int{noBudget, 2, 8}[even(t, 3)]
		applySome := func(most int) {
			for range even(t, most+1) {
				e := g.entry()
				e.Budget = budget
				g.learn(e, state.Apply(e.Term, e))
			}
		}
		for range 12 {
			applySome(8)
			want, pauses := written(t, state.Snapshot()), 0
			snap := state.BeginSnapshot(interleaver(func() {
				if pauses++; pauses < 6 {
					applySome(4)
				}
			}))
			snap.SetSlice(1 + even(t, 6))
			if !bytes.Equal(written(t, snap), want) {
				t.Fatal("the snapshots differ")
			}
		}
	})
}

// TestSnapshotWhileEntriesApply uses a real lock and real slices, for the race
// detector, and has two snapshots open at once.
func TestSnapshotWhileEntriesApply(t *testing.T) {
	r := newRig(t)
	var ids []string
	for range 1500 {
		ids = append(ids, r.must(r.owned(r.claim(r.id()))))
	}
	var mu sync.Mutex
	var writers sync.WaitGroup
	for i, id := range ids {
		mu.Lock()
		if i == 0 || i == 10 {
			want, snap := written(t, r.state.Snapshot()), r.state.BeginSnapshot(&mu)
			writers.Go(func() {
				var got bytes.Buffer
				if _, err := snap.WriteTo(&got); err != nil || !bytes.Equal(got.Bytes(), want) {
					t.Errorf("the snapshot before step %d differs: %v", i, err)
				}
			})
		}
		r.now++
		r.apply(fsm.Command{Op: fsm.OpRenew, ID: id, Change: fsm.Change{Seq: 1, Value: &id}}, release(ids[len(ids)-1-i]), r.claim(r.id()))
		mu.Unlock()
	}
	writers.Wait()
	if n := r.state.OpenSnapshots(); n != 0 {
		t.Errorf("%d snapshots are still open", n)
	}
}

func TestSnapshotPausesAfterEachSlice(t *testing.T) {
	r := newRig(t)
	for range 3000 {
		r.must(r.claim("hot"))
	}
	pauses := 0
	if written(t, r.state.BeginSnapshot(interleaver(func() { pauses++ }))); pauses < 3000/512+3 {
		t.Errorf("one lock's 3,000 claims were copied in %d slices", pauses)
	}
}

func TestClosedSnapshotIsNotWritten(t *testing.T) {
	state := sample(t).state
	snap := state.BeginSnapshot(new(sync.Mutex))
	snap.Close()
	snap.Close()
	if n, err := snap.WriteTo(io.Discard); n != 0 || err == nil || state.OpenSnapshots() != 0 {
		t.Errorf("wrote %d bytes with error %v, and %d snapshots are open", n, err, state.OpenSnapshots())
	}
}

// One more word in either would move it to the allocator's next size class, at
// 16 MB for a million locks.
func TestClaimsAndLocksKeepTheirSizeClass(t *testing.T) {
	if fsm.ClaimSize > 208 || fsm.LockSize > 80 {
		t.Errorf("a claim has %d bytes and a lock %d", fsm.ClaimSize, fsm.LockSize)
	}
}
