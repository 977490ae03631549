package raft

import (
	"context"
	"errors"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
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
		c, since := leader.transport.contact(follower.id), disk.since.Load()
		switch {
		case since == nil || !c.answered.After(*since):
			return errors.New("no heartbeat was answered during the write")
		case c.failure == nil || c.failure.Error() != errStalled.Error():
			return errors.New("it still passes for sound")
		}
		return nil
	})
}
