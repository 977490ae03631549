package raft

import (
	"context"
	"errors"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/raft/internal/peernet"
)

func TestFollowerAnswersDuringASlowWriteButNotAStalledOne(t *testing.T) {
	t.Parallel()
	nodes, disk := openClusterWithHangingDisk(t, 3)
	leader, follower := commitOne(t, nodes...), nodes[0]
	if follower == leader {
		follower = nodes[1]
	}
	disk.of.Store(follower.Name())
	commitOne(t, leader)
	testcluster.Eventually(t, "the follower to answer, and then to own up to its stall", func(context.Context) error {
		c, since := leader.transport.Contact(follower.raft.id), disk.since.Load()
		switch {
		case since == nil || !c.Answered.After(*since):
			return errors.New("no heartbeat was answered during the write")
		case c.Failure == nil || c.Failure.Error() != peernet.ErrStalled.Error():
			return errors.New("it still passes for sound")
		}
		return nil
	})
}
