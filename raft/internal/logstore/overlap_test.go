package logstore

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/testing/must"
)

func TestStoreShowsAnOverlappedWriteAsMade(t *testing.T) {
	eachFormat(t, func(t *testing.T, open opener) {
		synctest.Test(t, func(t *testing.T) {
			s := open(t, func() error { time.Sleep(time.Millisecond); return nil })
			s.MayOverlap = func([]*hraft.Log) bool { return true }
			s.fill(t, 1, 1)
			if last, _ := s.log.LastIndex(); last != 0 {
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
	})
}

func TestNewTermWaitsForAnOverlappedWrite(t *testing.T) {
	eachFormat(t, func(t *testing.T, open opener) {
		var s testStore
		var lastAtEachWrite []uint64
		s = open(t, func() error {
			lastAtEachWrite = append(lastAtEachWrite, must.Get(s.log.LastIndex()))
			return nil
		})
		s.MayOverlap = func([]*hraft.Log) bool { return true }
		s.fill(t, 1, 1)
		must.Do(t, s.SetUint64([]byte(keyCurrentTerm), 2))
		if !slices.Equal(lastAtEachWrite, []uint64{0, 1}) {
			t.Errorf("the writes found the log at %v, want the entry's first and then the term's", lastAtEachWrite)
		}
	})
}

func TestStoreTakesNoEntryAfterAnOverlappedWriteFails(t *testing.T) {
	eachFormat(t, testNoEntryAfterAFailure)
}

func testNoEntryAfterAFailure(t *testing.T, open opener) {
	full := errors.New("the disk is full")
	faults := make(chan error, 1)
	faults <- full
	close(faults)
	s := open(t, func() error { return <-faults })
	s.MayOverlap = func([]*hraft.Log) bool { return true }
	s.fill(t, 1, 1)
	for what, err := range map[string]error{
		"the next entry":      s.StoreLog(&hraft.Log{Index: 2, Term: 1}),
		"a follower's answer": s.SyncedTo(1),
		"a vote":              s.Set([]byte(keyVoteCandidate), []byte("n2")),
		"the node":            <-s.failures,
	} {
		if !errors.Is(err, full) {
			t.Errorf("%s got %v, want the disk's error", what, err)
		}
	}
}
