package raft

import (
	"strings"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/peernet"
)

// Ready reports whether the node is a voter that has caught up with its leader.
func (n *Node) Ready() bool { return n.alive.Err() == nil && n.joiner.ready() }

// Status returns this node's own view. It needs no quorum.
func (n *Node) Status() api.Status {
	status := api.Status{
		Name: n.config.Name, State: n.state(), Leader: n.View().Leader.Name, Term: n.raft.CurrentTerm(),
		Members: []api.Member{}, Cluster: n.Cluster(), Version: n.config.Version, Ready: n.Ready(),
		Format: n.Format(), MaxFormat: fsm.MaxFormat,
	}
	for _, m := range n.raft.sortedMembers() {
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
	_, member := n.raft.self()
	switch id := n.storage.identity(); {
	case n.alive.Err() != nil:
		return "stopped"
	case id.Cluster == "":
		return "forming"
	case n.joiner.removed.Load() || !member && id.Joined:
		return "removed"
	case !member:
		return "joining"
	}
	return strings.ToLower(n.raft.State().String())
}

func describeMember(m hraft.Server) api.Member {
	peer := peernet.PeerAt(m.Address)
	return api.Member{Name: peer.Name, Address: peer.Address, Voter: m.Suffrage == hraft.Voter}
}
