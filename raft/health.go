package raft

import (
	"context"
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/raft/internal/nodeid"
	"github.com/picketlock/picket/raft/internal/peernet"
	"github.com/picketlock/picket/raft/internal/proposer"
)

// monitorMembers runs on the leader. It promotes a non-voter that has every entry
// that was committed at the previous check, and logs who stops or starts answering.
func (mm *memberManager) monitorMembers(ctx context.Context) {
	var committed uint64
	var led *View
	var since time.Time
	absent := map[hraft.ServerID]bool{}
	for ; clock.Sleep(ctx, monitorInterval); committed = mm.raft.CommitIndex() {
		view := mm.leader.view()
		if !view.Local() || view != led {
			led, since = view, time.Now()
			continue
		}
		for _, m := range mm.raft.members() {
			if m.ID == mm.raft.id {
				continue
			}
			c := mm.contact(m.ID)
			if m.Suffrage != hraft.Voter && mm.reachable(c) && c.Term == view.term && c.Match >= committed {
				mm.promote(ctx, m)
			}
			gone := c.Failure != nil && time.Since(c.Answered) > warnAfter && time.Since(since) > warnAfter
			if gone && !absent[m.ID] {
				absent[m.ID] = true
				mm.config.Log.Warn("a member does not answer", "member", nodeid.Name(m.ID), "error", c.Failure)
			} else if absent[m.ID] && mm.reachable(c) {
				delete(absent, m.ID)
				mm.config.Log.Info("a member answers again", "member", nodeid.Name(m.ID))
			}
		}
	}
}

func (mm *memberManager) promote(ctx context.Context, m hraft.Server) {
	err := mm.change(ctx, func(ctx context.Context) error {
		if !slices.Contains(mm.raft.members(), m) {
			return ErrNotApplied // it was removed meanwhile
		}
		return awaitChange(ctx, mm.raft.AddVoter(m.ID, m.Address, 0, proposer.CommitTimeout))
	})
	if err == nil {
		mm.config.Log.Info("a member has caught up, and votes", "member", nodeid.Name(m.ID))
	}
}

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
