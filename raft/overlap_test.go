package raft

import (
	"context"
	"fmt"
	"testing"
	"time"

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
				if leader.transport.Contact(n.raft.id).Match >= next {
					t.Errorf("%s counts as ready to take the lead, though Raft has not had its answer", n.Name())
				}
			}
			disk.mend()
			commitOne(t, nodes...)
		})
	}
}
