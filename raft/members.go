package raft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/raft/internal/nodeid"
)

// The methods that change members or the leader work on the leader alone. They
// return ErrNotApplied elsewhere, ErrUnknown, or a refusal as an *api.Error.

const (
	maxMembers      = 7
	monitorInterval = 100 * time.Millisecond
	responseTimeout = time.Second
	pollInterval    = 5 * time.Millisecond
)

var errRemoved = errors.New("this node was removed from the cluster: stop it, or bring it back with picket member add")

func unsafeChange(format string, args ...any) error {
	return &api.Error{Code: api.CodeUnsafeChange, Message: fmt.Sprintf(format, args...)}
}

// members returns the latest list, committed or not. It must not be changed.
func (n *Node) members() []hraft.Server { return n.raft.GetConfiguration().Configuration().Servers }

func (n *Node) member(name string) (hraft.Server, bool) {
	for _, m := range n.members() {
		if nodeid.Name(m.ID) == name {
			return m, true
		}
	}
	return hraft.Server{}, false
}

func (n *Node) isVoter() bool {
	self, ok := n.member(n.config.Name)
	return ok && self.ID == n.id && self.Suffrage == hraft.Voter
}

func (n *Node) voters() []hraft.Server {
	return slices.DeleteFunc(slices.Clone(n.members()), func(m hraft.Server) bool { return m.Suffrage != hraft.Voter })
}

// change runs one change at a time, on a leader that has committed an entry.
func (n *Node) change(ctx context.Context, do func(context.Context) error) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	if view := n.View(); !view.Local() || !view.leaderTerm.open.Load() || ctx.Err() != nil {
		return ErrNotApplied
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	return do(ctx)
}

func awaitChange(ctx context.Context, future hraft.Future) error {
	switch err := await(ctx, future); {
	case err == nil:
		return nil
	case errors.Is(err, hraft.ErrNotLeader), errors.Is(err, hraft.ErrEnqueueTimeout), errors.Is(err, hraft.ErrLeadershipTransferInProgress):
		return ErrNotApplied
	default:
		return ErrUnknown
	}
}

// handleJoin serves a node that asks to join, or has a new address.
func (n *Node) handleJoin(ctx context.Context, g *greeting) error {
	return n.change(ctx, func(ctx context.Context) error {
		m, ok := n.member(nodeid.Name(g.From))
		switch {
		case ok && m.Address == nodeid.Address(g.From, g.Address):
			return nil
		case g.Joined && m.ID != g.From:
			return errRemoved
		}
		return n.add(ctx, Peer{nodeid.Name(g.From), g.Address}, g.From)
	})
}

// AddMember adds a running node. It votes once it has caught up.
func (n *Node) AddMember(ctx context.Context, node Peer) error {
	return n.change(ctx, func(ctx context.Context) error { return n.add(ctx, node, "") })
}

// add takes in the node at an address, which must have the id if one is given.
func (n *Node) add(ctx context.Context, node Peer, id hraft.ServerID) error {
	r, err := n.call(ctx, node, purposeHello)
	switch {
	case err != nil:
		return unsafeChange("the leader cannot reach %s at %s: %v", node.Name, node.Address, err)
	case id != "" && r.ID != id:
		return unsafeChange("another node named %s answers at %s: check --peers", node.Name, node.Address)
	case !r.Empty && r.Cluster != n.Cluster():
		return unsafeChange("%s belongs to another cluster: empty its data folder, and list this cluster's nodes in its --peers", node.Name)
	}
	address := nodeid.Address(r.ID, node.Address)
	old, ok := n.member(node.Name)
	switch {
	case ok && old.Address == address:
		return nil
	case ok && old.ID != r.ID:
		if err := n.dropReplaced(ctx, old, r.ID); err != nil {
			return err
		}
	case !ok && len(n.members()) >= maxMembers:
		return unsafeChange("a cluster has at most %d members: remove one first", maxMembers)
	}
	n.log.Info("adding a member", "member", node.Name, "address", node.Address)
	// For a voter that has moved, this changes the address alone.
	return awaitChange(ctx, n.raft.AddNonvoter(r.ID, address, 0, commitTimeout))
}

// dropReplaced removes a member whose disk is gone. The proof is that its own
// address answers with the id of its successor.
func (n *Node) dropReplaced(ctx context.Context, old hraft.Server, successor hraft.ServerID) error {
	_, at := splitAddress(old.Address)
	if r, err := n.call(ctx, at, purposeHello); err != nil || r.ID != successor || old.ID == n.id {
		return unsafeChange("the member %s is another node, at %s: take another --name, or first run picket member remove %[1]s", at.Name, at.Address)
	}
	n.log.Info("removing a member whose data folder was replaced", "member", at.Name)
	return awaitChange(ctx, n.raft.RemoveServer(old.ID, 0, commitTimeout))
}

// RemoveMember refuses unless a majority of the remaining voters answers now.
// Asked to remove itself, the leader hands over and returns ErrNotApplied.
func (n *Node) RemoveMember(ctx context.Context, name string) error {
	return n.change(ctx, func(ctx context.Context) error {
		m, ok := n.member(name)
		if !ok {
			return noSuchMember(name)
		}
		rest := slices.DeleteFunc(n.voters(), func(v hraft.Server) bool { return v.ID == m.ID })
		if len(rest) == 0 {
			return unsafeChange("%s is the only voter: add another first", name)
		}
		quorum := len(rest)/2 + 1
		if live := n.respondingMembers(ctx, rest, quorum); len(live) < quorum {
			return unsafeChange("without %s, %d of %d voters would answer, and a quorum is %d: first bring back or remove those that are down", name, len(live), len(rest), quorum)
		}
		if m.ID == n.id {
			if err := n.transferLeadership(ctx, rest); err != nil {
				return err
			}
			return ErrNotApplied
		}
		n.log.Info("removing a member", "member", name)
		return awaitChange(ctx, n.raft.RemoveServer(m.ID, 0, commitTimeout))
	})
}

func noSuchMember(name string) error {
	return &api.Error{Code: api.CodeNotFound, Message: fmt.Sprintf("no member is named %q: see picket member list", name)}
}

// MoveLeader hands the lead to the named voter or, given "", to any that answers.
func (n *Node) MoveLeader(ctx context.Context, name string) error {
	return n.change(ctx, func(ctx context.Context) error {
		if _, ok := n.member(name); name != "" && !ok {
			return noSuchMember(name)
		}
		if name == n.config.Name {
			return nil
		}
		return n.transferLeadership(ctx, slices.DeleteFunc(n.voters(), func(m hraft.Server) bool {
			return m.ID == n.id || name != "" && nodeid.Name(m.ID) != name
		}))
	})
}

// transferLeadership picks the heir itself, since Raft might pick one that is dead. It
// returns nil once this node has stepped down.
//
// Each try waits until the heir has caught up. Raft takes no entries during a
// try, and a second one does not time out while the heir is behind.
func (n *Node) transferLeadership(ctx context.Context, candidates []hraft.Server) error {
	needed := n.raft.LastIndex()
	for view := n.View(); view.Local() && view.Current.Err() == nil; {
		live := n.respondingMembers(ctx, candidates, 1)
		if len(live) == 0 {
			return unsafeChange("no voter that could take the lead answers and has caught up: see picket status")
		}
		target := slices.MaxFunc(live, func(a, b hraft.Server) int {
			return int(n.transport.contact(a.ID).match) - int(n.transport.contact(b.ID).match)
		})
		pause := pollInterval
		if c := n.transport.contact(target.ID); c.term == view.term && c.match >= needed {
			if await(ctx, n.raft.LeadershipTransferToServer(target.ID, target.Address)) == nil {
				break
			}
			needed, pause = n.raft.LastIndex(), monitorInterval
		}
		if !clock.Sleep(ctx, pause) {
			return unsafeChange("%s did not take the lead in time: it may be far behind; see picket status", nodeid.Name(target.ID))
		}
	}
	// Callers go on to ask who leads, and should not be told of the old view.
	for n.View().Local() && n.raft.State() != hraft.Leader && clock.Sleep(ctx, pollInterval) {
	}
	return nil
}

// respondingMembers returns the members that answer a call sent from now on, as soon
// as there are enough.
func (n *Node) respondingMembers(ctx context.Context, members []hraft.Server, enough int) []hraft.Server {
	for start := time.Now(); ; {
		live := slices.DeleteFunc(slices.Clone(members), func(m hraft.Server) bool {
			return m.ID != n.id && n.transport.contact(m.ID).answered.Before(start)
		})
		if len(live) >= min(enough, len(members)) || time.Since(start) > responseTimeout || !clock.Sleep(ctx, pollInterval) {
			return live
		}
	}
}

// monitorMembers runs on the leader. It gives the vote to a member that has all
// that was committed a moment ago, and logs who stops or starts answering.
func (n *Node) monitorMembers(ctx context.Context) {
	var committed uint64
	var led *leaderTerm
	var since time.Time
	absent := map[hraft.ServerID]bool{}
	for ; clock.Sleep(ctx, monitorInterval); committed = n.raft.CommitIndex() {
		r := n.View().leaderTerm
		if r == nil || r != led {
			led, since = r, time.Now()
			continue
		}
		for _, m := range n.members() {
			if m.ID == n.id {
				continue
			}
			c := n.transport.contact(m.ID)
			if m.Suffrage != hraft.Voter && n.reachable(c) && c.term == r.term && c.match >= committed {
				n.promote(ctx, m)
			}
			gone := c.failure != nil && time.Since(c.answered) > warnAfter && time.Since(since) > warnAfter
			if gone && !absent[m.ID] {
				absent[m.ID] = true
				n.log.Warn("a member does not answer", "member", nodeid.Name(m.ID), "error", c.failure)
			} else if absent[m.ID] && n.reachable(c) {
				delete(absent, m.ID)
				n.log.Info("a member answers again", "member", nodeid.Name(m.ID))
			}
		}
	}
}

func (n *Node) promote(ctx context.Context, m hraft.Server) {
	err := n.change(ctx, func(ctx context.Context) error {
		if !slices.Contains(n.members(), m) {
			return ErrNotApplied // it was removed meanwhile
		}
		return awaitChange(ctx, n.raft.AddVoter(m.ID, m.Address, 0, commitTimeout))
	})
	if err == nil {
		n.log.Info("a member has caught up, and votes", "member", nodeid.Name(m.ID))
	}
}
