package logstore

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	hraft "github.com/hashicorp/raft"
)

func TestStoreShowsAnOverlappedWriteAsMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestStore(t, func() error { time.Sleep(time.Millisecond); return nil })
		s.MayOverlap = func([]*hraft.Log) bool { return true }
		s.fill(t, 1, 1)
		if last, _ := s.BoltStore.LastIndex(); last != 0 {
			t.Fatal("the write was waited for")
		}
		if last, err := s.LastIndex(); last != 1 || err != nil {
			t.Errorf("the last index is %d (%v), want 1", last, err)
		}
		s.fill(t, 2, 2)
		if err := s.GetLog(2, new(hraft.Log)); err != nil {
			t.Errorf("an entry on its way to disk: %v", err)
		}
	})
}

func TestStoreTakesNoEntryAfterAnOverlappedWriteFails(t *testing.T) {
	full := errors.New("the disk is full")
	faults := make(chan error, 1)
	faults <- full
	close(faults)
	s := newTestStore(t, func() error { return <-faults })
	s.MayOverlap = func([]*hraft.Log) bool { return true }
	s.fill(t, 1, 1)
	for what, err := range map[string]error{
		"the next entry":      s.StoreLog(&hraft.Log{Index: 2, Term: 1}),
		"a follower's answer": s.SyncedTo(1),
		"the node":            <-s.failures,
	} {
		if !errors.Is(err, full) {
			t.Errorf("%s got %v, want the disk's error", what, err)
		}
	}
}
