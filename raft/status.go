package raft

import (
	"slices"
	"strings"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/raft/internal/nodeid"
)

// Ready reports whether the node is a voter that has caught up with its leader.
func (n *Node) Ready() bool {
	return n.caughtUp.Load() == n.View() && !n.leaving.Load() && n.alive.Err() == nil && n.isVoter()
}

// Status returns this node's own view. It needs no quorum.
func (n *Node) Status() api.Status {
	status := api.Status{
		Name: n.config.Name, State: n.state(), Leader: n.View().Leader.Name, Term: n.raft.CurrentTerm(),
		Members: []api.Member{}, Cluster: n.Cluster(), Version: n.config.Version, Ready: n.Ready(),
	}
	for _, m := range n.sortedMembers() {
		status.Members = append(status.Members, describeMember(m))
	}
	n.Read(func(s *fsm.State) {
		stats := s.Stats()
		status.AppliedIndex, status.LastToken, status.Revision = n.machine.applied, stats.LastToken, stats.Revision
		status.Locks, status.Holders, status.Waiters, status.Sessions = stats.Locks, stats.Holders, stats.Waiters, stats.Sessions
		status.HoldOffMs = stats.HoldOffMs
	})
	return status
}

func (n *Node) state() string {
	self, _ := n.member(n.config.Name)
	switch id := n.storage.identity(); {
	case n.alive.Err() != nil:
		return "stopped"
	case id.Cluster == "":
		return "forming"
	case n.removed.Load() || self.ID != n.id && id.Joined:
		return "removed"
	case self.ID != n.id:
		return "joining"
	}
	return strings.ToLower(n.raft.State().String())
}

func (n *Node) sortedMembers() []hraft.Server {
	return slices.SortedFunc(slices.Values(n.members()), func(a, b hraft.Server) int { return strings.Compare(nodeid.Name(a.ID), nodeid.Name(b.ID)) })
}

func describeMember(m hraft.Server) api.Member {
	_, peer := splitAddress(m.Address)
	return api.Member{Name: peer.Name, Address: peer.Address, Voter: m.Suffrage == hraft.Voter}
}

func (n *Node) reachable(c contact) bool {
	return c.failure == nil && time.Since(c.answered) < max(time.Second, 2*n.config.ElectionTimeout)
}

// Health returns the leader's view of the members, or ErrNotApplied elsewhere.
func (n *Node) Health() (*api.Cluster, error) {
	view := n.View()
	if !view.Local() || !view.leaderTerm.open.Load() {
		return nil, ErrNotApplied
	}
	// A new leader gives every member a moment to be heard from.
	unheard := func(m hraft.Server) bool {
		c := n.transport.contact(m.ID)
		return m.ID != n.id && (c.term != view.term || c.match == 0 && c.failure == nil)
	}
	for time.Since(view.leaderTerm.began) < responseTimeout && slices.ContainsFunc(n.members(), unheard) {
		if !clock.Sleep(view.Current, pollInterval) {
			return nil, ErrNotApplied
		}
	}
	cluster := &api.Cluster{Leader: n.config.Name}
	var voters, live int
	for _, m := range n.sortedMembers() {
		h := api.MemberHealth{Member: describeMember(m), Reachable: true, Version: n.config.Version}
		if m.ID != n.id {
			c, last := n.transport.contact(m.ID), n.raft.LastIndex()
			h.Reachable, h.Lag, h.Version = n.reachable(c), last-min(c.match, last), c.version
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
