package raft

import (
	"context"
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/raft/internal/nodeid"
	"github.com/picketlock/picket/raft/internal/outcome"
)

// moveLeader transfers leadership to the named voter or, given "", to any other.
func (mm *memberManager) moveLeader(ctx context.Context, name string) error {
	if _, ok := mm.raft.member(name); name != "" && !ok {
		return noSuchMember(name)
	}
	if name == mm.config.Name {
		return nil
	}
	return mm.transferLeadership(ctx, slices.DeleteFunc(mm.raft.voters(), func(m hraft.Server) bool {
		return m.ID == mm.raft.id || name != "" && nodeid.Name(m.ID) != name
	}))
}

// transferLeadership returns nil once this node has stepped down.
//
// It transfers only to a candidate that has just responded and is caught up.
// hashicorp/raft might pick a dead one, takes no entries during a transfer, and
// never times out a second transfer to a node that is behind.
func (mm *memberManager) transferLeadership(ctx context.Context, candidates []hraft.Server) error {
	needed := mm.raft.LastIndex()
	for view := mm.leader.view(); view.Local() && view.Current.Err() == nil; {
		live := mm.respondingMembers(ctx, candidates, 1)
		if len(live) == 0 {
			return unsafeChange("no voter that could take the lead answers and has caught up: see picket status")
		}
		target := slices.MaxFunc(live, func(a, b hraft.Server) int {
			return int(mm.contact(a.ID).Match) - int(mm.contact(b.ID).Match)
		})
		pause := pollInterval
		if c := mm.contact(target.ID); c.Term == view.term && c.Match >= needed {
			if outcome.Await(ctx, mm.raft.LeadershipTransferToServer(target.ID, target.Address)) == nil {
				break
			}
			needed, pause = mm.raft.LastIndex(), monitorInterval
		}
		if !clock.Sleep(ctx, pause) {
			return unsafeChange("%s did not take the lead in time: it may be far behind; see picket status", nodeid.Name(target.ID))
		}
	}
	// Callers go on to ask who leads, and should not be told of the old view.
	for mm.leader.view().Local() && mm.raft.State() != hraft.Leader && clock.Sleep(ctx, pollInterval) {
	}
	return nil
}

// respondingMembers returns the members that answer a call sent from now on, as soon
// as there are enough.
func (mm *memberManager) respondingMembers(ctx context.Context, members []hraft.Server, enough int) []hraft.Server {
	for start := time.Now(); ; {
		live := slices.DeleteFunc(slices.Clone(members), func(m hraft.Server) bool {
			return m.ID != mm.raft.id && mm.contact(m.ID).Answered.Before(start)
		})
		if len(live) >= min(enough, len(members)) || time.Since(start) > responseTimeout || !clock.Sleep(ctx, pollInterval) {
			return live
		}
	}
}
