package logstore

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	hraft "github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/raft/internal/disk"
)

// testStore is a store on real files, with the failures that it has reported.
type testStore struct {
	*Store
	failures chan error
}

func openTestStore(t testing.TB, dir string, segmented bool, fault func() error) testStore {
	t.Helper()
	failures := make(chan error, 10)
	s, err := Open(Config{
		FS: disk.OS{}, Dir: dir, SegmentSize: 64 << 10, SnapshotIndex: func() uint64 { return 0 },
		Fault: fault, Latency: prometheus.ObserverFunc(func(float64) {}), Fail: func(err error) { failures <- err },
	}, must.Get(OpenBolt(filepath.Join(dir, File), true)), "", segmented)
	must.Do(t, err)
	t.Cleanup(func() { s.Close() })
	return testStore{s, failures}
}

// newTestStore returns a store in format 1.
func newTestStore(t testing.TB, fault func() error) testStore {
	return openTestStore(t, t.TempDir(), false, fault)
}

func (s testStore) migrate(t testing.TB) {
	t.Helper()
	m := must.Get(s.BeginMigration())
	must.Do(t, errors.Join(m.Commit(func() error { return nil }), m.Close(), s.DeleteFormat1()))
}

func (s testStore) reopen(t *testing.T) testStore {
	t.Helper()
	must.Do(t, s.Close())
	return openTestStore(t, s.config.Dir, s.segments != nil, nil)
}

func (s testStore) fill(t *testing.T, from, to uint64) {
	t.Helper()
	var entries []*hraft.Log
	for index := from; index <= to; index++ {
		entries = append(entries, &hraft.Log{Index: index, Term: 1, Data: []byte("data")})
	}
	if err := s.StoreLogs(entries); err != nil {
		t.Fatal(err)
	}
}

func TestStoreStopsAtAnyChangedField(t *testing.T) {
	for name, change := range map[string]func(*hraft.Log){
		"term":     func(l *hraft.Log) { l.Term++ },
		"type":     func(l *hraft.Log) { l.Type = hraft.LogNoop },
		"data":     func(l *hraft.Log) { l.Data[0] ^= 1 },
		"checksum": func(l *hraft.Log) { l.Extensions = nil },
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestStore(t, nil)
			s.fill(t, 1, 1)
			var stored hraft.Log
			if err := errors.Join(s.GetLog(1, new(hraft.Log)), s.bolt.db.GetLog(1, &stored)); err != nil {
				t.Fatal(err)
			}
			change(&stored)
			if err := s.bolt.db.StoreLog(&stored); err != nil {
				t.Fatal(err)
			}
			if err := s.GetLog(1, new(hraft.Log)); err == nil || len(s.failures) != 1 {
				t.Fatalf("GetLog gave %v and reported %d failures, want an error and 1", err, len(s.failures))
			}
		})
	}
}

// Only a format-1 log can hold a gap.
func TestDeleteRange(t *testing.T) {
	const far = 1_000_000_000 // a snapshot from the leader leaves such a gap
	for _, c := range []struct {
		name                          string
		from, to, wantFirst, wantLast uint64
	}{
		{"the start, in steps", 1, 1200, 1201, far + 10},
		{"across a gap", 1, far + 4, far + 5, far + 10},
		{"the end", 100, far + 10, 1, 99},
		{"all", 0, far + 10, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newTestStore(t, nil)
			s.fill(t, 1, 1500)
			s.fill(t, far, far+10)
			if err := s.DeleteRange(c.from, c.to); err != nil {
				t.Fatal(err)
			}
			first, _ := s.FirstIndex()
			last, _ := s.LastIndex()
			if first != c.wantFirst || last != c.wantLast {
				t.Fatalf("the log runs from %d to %d, want %d to %d", first, last, c.wantFirst, c.wantLast)
			}
		})
	}
}

func TestStalledWriteYieldsTheLeadAndThenStopsTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unblock := make(chan struct{})
		s := newTestStore(t, func() error { <-unblock; return nil })
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go s.Watch(ctx)
		time.Sleep(time.Minute)
		if s.stalled.Load() {
			t.Fatal("an idle store counts as stalled")
		}
		go func() { _ = s.StoreLog(&hraft.Log{Index: 1, Term: 1}) }() // a failure goes to s.failures
		time.Sleep(2 * time.Second)
		if !s.stalled.Load() || len(s.failures) > 0 {
			t.Errorf("after 2 s: stalled is %t with %d failures, want true and none", s.stalled.Load(), len(s.failures))
		}
		if err := <-s.failures; !strings.Contains(err.Error(), "stalled") {
			t.Errorf("the failure is %q", err)
		}
		close(unblock)
		synctest.Wait()
	})
}

func TestEntryLostFromBoltWhileRunningStopsTheNode(t *testing.T) {
	s := newTestStore(t, nil)
	s.fill(t, 1, 5)
	must.Do(t, s.bolt.db.DeleteRange(4, 5))
	if last := must.Get(s.LastIndex()); last != 5 {
		t.Errorf("the log ends at %d, so the next append would drop all of it", last)
	}
	if err := s.GetLog(4, new(hraft.Log)); !errors.Is(err, disk.ErrDamaged) || len(s.failures) != 1 {
		t.Errorf("GetLog gave %v and reported %d failures, want damage and 1", err, len(s.failures))
	}
}

// bbolt syncs twice in each transaction.
func TestTransactionsForAVoteInANewTerm(t *testing.T) {
	s := newTestStore(t, nil)
	counter := &setCounter{Bolt: s.bolt.db}
	s.bolt.db = counter
	want := func(term uint64, candidate string, transactions int) {
		t.Helper()
		counter.sets = 0
		if s.castVote(t, term, candidate); counter.sets != transactions {
			t.Errorf("the vote in term %d took %d transactions, want %d", term, counter.sets, transactions)
		}
	}
	want(1, "n2", 3)
	want(2, "n2", 2)
	s.migrate(t)
	want(3, "n3", 2)
}

type setCounter struct {
	Bolt
	sets int
}

func (c *setCounter) Set(key, value []byte) error {
	c.sets++
	return c.Bolt.Set(key, value)
}

// castVote makes the calls that hashicorp/raft makes.
func (s testStore) castVote(t *testing.T, term uint64, candidate string) {
	t.Helper()
	must.Do(t, errors.Join(s.SetUint64([]byte(keyCurrentTerm), term), s.SetUint64([]byte(keyVoteTerm), term), s.Set([]byte(keyVoteCandidate), []byte(candidate))))
}

func TestBoltFileTornAtItsCreationIsMadeAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), File)
	must.Do(t, os.WriteFile(path, make([]byte, 3*os.Getpagesize()), 0o600))
	if _, err := OpenBolt(path, false); !errors.Is(err, disk.ErrDamaged) {
		t.Fatalf("in a folder that has been used, the error is %v", err)
	}
	db, err := OpenBolt(path, true)
	must.Do(t, err)
	must.Do(t, db.Close())
}
