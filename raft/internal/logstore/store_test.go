package logstore

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	hraft "github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"
)

// testStore is a store, with the failures that it has reported.
type testStore struct {
	*Store
	failures chan error
}

func newTestStore(t *testing.T, fault func() error) testStore {
	t.Helper()
	failures := make(chan error, 10)
	s, err := Open(t.TempDir(), fault, prometheus.ObserverFunc(func(float64) {}), func(err error) { failures <- err })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return testStore{s, failures}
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
			if err := errors.Join(s.GetLog(1, new(hraft.Log)), s.BoltStore.GetLog(1, &stored)); err != nil {
				t.Fatal(err)
			}
			change(&stored)
			if err := s.BoltStore.StoreLog(&stored); err != nil {
				t.Fatal(err)
			}
			if err := s.GetLog(1, new(hraft.Log)); err == nil || len(s.failures) != 1 {
				t.Fatalf("GetLog gave %v and reported %d failures, want an error and 1", err, len(s.failures))
			}
		})
	}
}

func TestVoteTermIsNotStoredBeforeItsCandidate(t *testing.T) {
	s := newTestStore(t, nil)
	if err := s.SetUint64([]byte(keyVoteTerm), 7); err != nil {
		t.Fatal(err)
	}
	if term, err := s.GetUint64([]byte(keyVoteTerm)); err == nil {
		t.Fatalf("a crash now would leave a vote in term %d for the old candidate", term)
	}
	if err := s.Set([]byte(keyVoteCandidate), []byte("n2")); err != nil {
		t.Fatal(err)
	}
	if term, err := s.GetUint64([]byte(keyVoteTerm)); term != 7 {
		t.Fatalf("the vote's term is %d (%v), want 7", term, err)
	}
}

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

func TestEntriesBeforeAGapAreDropped(t *testing.T) {
	cache, err := hraft.NewLogCache(128, newTestStore(t, nil))
	if err != nil {
		t.Fatal(err)
	}
	log := Contiguous{cache}
	for _, c := range []struct{ index, first uint64 }{{1, 1}, {2, 1}, {10, 10}, {11, 10}} {
		if err := log.StoreLog(&hraft.Log{Index: c.index, Term: 1}); err != nil {
			t.Fatal(err)
		}
		if first, err := log.FirstIndex(); err != nil || first != c.first {
			t.Fatalf("after entry %d the log begins at %d (error %v)", c.index, first, err)
		}
	}
	if err := log.GetLog(2, new(hraft.Log)); !errors.Is(err, hraft.ErrLogNotFound) {
		t.Fatalf("entry 2 can still be sent (error %v)", err)
	}
}
