package raft

import (
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/raft/internal/peernet"
)

func (mm *memberManager) reachable(c peernet.Contact) bool {
	return c.Failure == nil && time.Since(c.Answered) < max(time.Second, 2*mm.config.ElectionTimeout)
}

// health returns the leader's view of the members, or ErrNotApplied elsewhere.
func (mm *memberManager) health() (*api.Cluster, error) {
	view := mm.leader.view()
	if !view.leadsOpenTerm() {
		return nil, ErrNotApplied
	}
	// A new leader gives every member a moment to be heard from.
	unheard := func(m hraft.Server) bool {
		c := mm.contact(m.ID)
		return m.ID != mm.raft.id && (c.Term != view.term || c.Match == 0 && c.Failure == nil)
	}
	for view.proposer.Age() < responseTimeout && slices.ContainsFunc(mm.raft.members(), unheard) {
		if !clock.Sleep(view.Current, pollInterval) {
			return nil, ErrNotApplied
		}
	}
	cluster := &api.Cluster{Leader: mm.config.Name, Format: mm.format()}
	var voters, live int
	for _, m := range mm.raft.sortedMembers() {
		h := api.MemberHealth{Member: describeMember(m), Reachable: true, Version: mm.config.Version, MaxFormat: fsm.MaxFormat}
		if m.ID != mm.raft.id {
			c, last := mm.contact(m.ID), mm.raft.LastIndex()
			h.Reachable, h.Lag, h.Version, h.MaxFormat = mm.reachable(c), last-min(c.Match, last), c.Version, c.MaxFormat
		}
		if h.Voter {
			voters++
			if h.Reachable {
				live++
			}
		}
		cluster.Members = append(cluster.Members, h)
	}
	cluster.FailureTolerance = max(live-(voters/2+1), 0)
	return cluster, nil
}
