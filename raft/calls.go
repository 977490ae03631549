package raft

import (
	"context"
	"net/http"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/peernet"
)

// Name returns the node's name.
func (n *Node) Name() string { return n.config.Name }

// Cluster returns the cluster's id, or "" before the node has one.
func (n *Node) Cluster() string { return n.storage.identity().Cluster }

// Format returns the format of the cluster's log, as far as this node knows. It
// rises to fsm.MaxFormat once every member runs a release that reads that.
func (n *Node) Format() int { return n.joiner.Format() }

// View returns the latest view of who leads.
func (n *Node) View() *View { return n.leader.view() }

// Read calls read with this node's state, while no entry applies. The state is
// committed, but is known to be current only after a Request has been done. The
// channel closes at the next event.
func (n *Node) Read(read func(*fsm.State)) <-chan struct{} {
	var nextEvent <-chan struct{}
	n.machine.Read(func(s *fsm.State) {
		read(s)
		nextEvent = n.machine.nextEvent
	})
	return nextEvent
}

// ServePeer takes over a peer's request for StreamPath. If it returns
// ErrNotPeer it has written nothing.
func (n *Node) ServePeer(w http.ResponseWriter, req *http.Request) error {
	return n.network.ServePeer(w, req)
}

// PeerProof returns a header value that shows a request to be forwarded by this
// node, and not sent by a client. It is derived from the cluster secret.
func (n *Node) PeerProof() string { return n.network.ForwardProof(n.Cluster()) }

// IsPeer reports whether proof is the PeerProof of the named node of this cluster.
func (n *Node) IsPeer(name, proof string) bool {
	return n.network.CheckForwardProof(n.Cluster(), name, proof)
}

// The methods that change members or the leader work on the leader alone. They
// return ErrNotApplied elsewhere, ErrUnknown, or a refusal as an *api.Error.

// AddMember adds a running node. It votes once it has caught up.
func (n *Node) AddMember(ctx context.Context, node Peer) error {
	return n.members.change(ctx, func(ctx context.Context) error { return n.members.add(ctx, peernet.Peer(node), "") })
}

// RemoveMember refuses unless a majority of the remaining voters answers now.
// Asked to remove itself, the leader transfers leadership and returns ErrNotApplied.
func (n *Node) RemoveMember(ctx context.Context, name string) error {
	return n.members.change(ctx, func(ctx context.Context) error { return n.members.remove(ctx, name) })
}

// MoveLeader transfers leadership to the named voter or, given "", to any that answers.
func (n *Node) MoveLeader(ctx context.Context, name string) error {
	return n.members.change(ctx, func(ctx context.Context) error { return n.members.moveLeader(ctx, name) })
}

// Health returns the leader's view of the members, or ErrNotApplied elsewhere.
func (n *Node) Health() (*api.Cluster, error) { return n.members.health() }
