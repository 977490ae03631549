package raft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/raft/internal/nodeid"
	"github.com/picketlock/picket/raft/internal/outcome"
	"github.com/picketlock/picket/raft/internal/peernet"
	"github.com/picketlock/picket/raft/internal/proposer"
)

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

// peerCaller asks other nodes about themselves, or to be let in.
type peerCaller interface {
	Call(ctx context.Context, to peernet.Peer, why peernet.Purpose) (*peernet.Reply, error)
}

// memberManager changes the members and the leader, while this node leads.
type memberManager struct {
	config  *Config
	raft    *consensus
	storage *storage
	leader  *leaderTracker
	peers   peerCaller
	contact func(hraft.ServerID) peernet.Contact
	format  func() int  // the cluster's
	ready   func() bool // this node

	changing sync.Mutex // held for the whole of a change
}

// change runs one change at a time, on a leader that has committed an entry.
func (mm *memberManager) change(ctx context.Context, do func(context.Context) error) error {
	mm.changing.Lock()
	defer mm.changing.Unlock()
	if view := mm.leader.view(); !view.leadsOpenTerm() || ctx.Err() != nil {
		return ErrNotApplied
	}
	ctx, cancel := context.WithTimeout(ctx, proposer.CommitTimeout)
	defer cancel()
	return do(ctx)
}

func awaitChange(ctx context.Context, future hraft.Future) error {
	return outcome.Of(outcome.Await(ctx, future))
}

// handleJoin serves a node that asks to join, or has a new address.
func (mm *memberManager) handleJoin(ctx context.Context, g *peernet.Greeting) error {
	return mm.change(ctx, func(ctx context.Context) error {
		m, ok := mm.raft.member(nodeid.Name(g.From))
		switch {
		case ok && m.Address == nodeid.Address(g.From, g.Address):
			return nil
		case g.Joined && m.ID != g.From:
			return errRemoved
		}
		return mm.add(ctx, peernet.Peer{Name: nodeid.Name(g.From), Address: g.Address}, g.From)
	})
}

// add adds the node at an address, as a non-voter. If id is not empty, that node
// must have it.
func (mm *memberManager) add(ctx context.Context, node peernet.Peer, id hraft.ServerID) error {
	r, err := mm.peers.Call(ctx, node, peernet.PurposeHello)
	switch {
	case errors.As(err, new(*peernet.FormatError)):
		return unsafeChange("%v", err)
	case err != nil:
		return unsafeChange("the leader cannot reach %s at %s: %v", node.Name, node.Address, err)
	case id != "" && r.ID != id:
		return unsafeChange("another node named %s answers at %s: check --peers", node.Name, node.Address)
	case !r.Empty && r.Cluster != mm.storage.identity().Cluster:
		return unsafeChange("%s belongs to another cluster: empty its data folder, and list this cluster's nodes in its --peers", node.Name)
	}
	address := nodeid.Address(r.ID, node.Address)
	old, ok := mm.raft.member(node.Name)
	switch {
	case ok && old.Address == address:
		return nil
	case ok && old.ID != r.ID:
		if err := mm.dropReplaced(ctx, old, r.ID); err != nil {
			return err
		}
	case !ok && len(mm.raft.members()) >= maxMembers:
		return unsafeChange("a cluster has at most %d members: remove one first", maxMembers)
	}
	mm.config.Log.Info("adding a member", "member", node.Name, "address", node.Address)
	// Invariant: a node votes only once it has caught up (see monitorMembers).
	// For a voter that has moved, this changes the address alone.
	return awaitChange(ctx, mm.raft.AddNonvoter(r.ID, address, 0, proposer.CommitTimeout))
}

// dropReplaced removes a member whose disk is gone. The proof is that its own
// address answers with the id of its successor.
func (mm *memberManager) dropReplaced(ctx context.Context, old hraft.Server, successor hraft.ServerID) error {
	at := peernet.PeerAt(old.Address)
	if r, err := mm.peers.Call(ctx, at, peernet.PurposeHello); err != nil || r.ID != successor || old.ID == mm.raft.id {
		return unsafeChange("the member %s is another node, at %s: take another --name, or first run picket member remove %[1]s", at.Name, at.Address)
	}
	mm.config.Log.Info("removing a member whose data folder was replaced", "member", at.Name)
	return awaitChange(ctx, mm.raft.RemoveServer(old.ID, 0, proposer.CommitTimeout))
}

// remove takes a member out. Invariant: a change never leaves the cluster without
// a quorum of voters that respond.
func (mm *memberManager) remove(ctx context.Context, name string) error {
	m, ok := mm.raft.member(name)
	if !ok {
		return noSuchMember(name)
	}
	rest := slices.DeleteFunc(mm.raft.voters(), func(v hraft.Server) bool { return v.ID == m.ID })
	if len(rest) == 0 {
		return unsafeChange("%s is the only voter: add another first", name)
	}
	quorum := len(rest)/2 + 1
	if live := mm.respondingMembers(ctx, rest, quorum); len(live) < quorum {
		return unsafeChange("without %s, %d of %d voters would answer, and a quorum is %d: first bring back or remove those that are down", name, len(live), len(rest), quorum)
	}
	if m.ID == mm.raft.id {
		if err := mm.transferLeadership(ctx, rest); err != nil {
			return err
		}
		return ErrNotApplied
	}
	mm.config.Log.Info("removing a member", "member", name)
	return awaitChange(ctx, mm.raft.RemoveServer(m.ID, 0, proposer.CommitTimeout))
}

func noSuchMember(name string) error {
	return &api.Error{Code: api.CodeNotFound, Message: fmt.Sprintf("no member is named %q: see picket member list", name)}
}
