package raft

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestNothingCommitsBeforeTheLeadersOwnWrite(t *testing.T) {
	t.Parallel()
	for _, count := range []int{1, 3} {
		t.Run(fmt.Sprint(count, " nodes"), func(t *testing.T) {
			t.Parallel()
			nodes, disk := openClusterWithHangingDisk(t, count)
			leader := commitOne(t, nodes...)
			disk.of.Store(leader.Name())
			next := leader.raft.LastIndex() + 1
			done := make(chan *Request, 1)
			leader.Submit([]*Request{{Done: done}})
			select {
			case <-disk.hanging:
			case <-time.After(testcluster.Patience):
				t.Fatal("the leader began no write")
			}
			testcluster.Eventually(t, "the followers' writes", func(context.Context) error {
				for _, n := range nodes {
					if n != leader && n.raft.LastIndex() < next {
						return fmt.Errorf("%s lacks entry %d", n.Name(), next)
					}
				}
				return nil
			})
			select {
			case req := <-done:
				if req.Err == nil {
					t.Fatal("an entry committed that is not on the leader's disk")
				}
			case <-time.After(200 * time.Millisecond):
			}
			for _, n := range nodes {
				if leader.transport.contact(n.id).match >= next {
					t.Errorf("%s counts as ready to take the lead, though Raft has not had its answer", n.Name())
				}
			}
			disk.mend()
			commitOne(t, nodes...)
		})
	}
}

func TestStoreShowsAnOverlappedWriteAsMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestStore(t, func() error { time.Sleep(time.Millisecond); return nil })
		s.mayOverlap = func([]*hraft.Log) bool { return true }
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
	s.mayOverlap = func([]*hraft.Log) bool { return true }
	s.fill(t, 1, 1)
	for what, err := range map[string]error{
		"the next entry":      s.StoreLog(&hraft.Log{Index: 2, Term: 1}),
		"a follower's answer": s.syncedTo(1),
		"the node":            <-s.failures,
	} {
		if !errors.Is(err, full) {
			t.Errorf("%s got %v, want the disk's error", what, err)
		}
	}
}
