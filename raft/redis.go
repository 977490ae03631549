package raft

import (
	"context"
	"net"
	"time"

	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/raft/internal/peernet"
)

// Redis returns what the server's Redis front needs of the node. Other programs
// have no use for it.
func (n *Node) Redis() redislog.Node { return redisNode{n} }

type redisNode struct{ node *Node }

func (r redisNode) Attach(front redislog.Front) { r.node.machine.front.Store(&front) }

func (r redisNode) Submit(job *redislog.Job) {
	if view := r.node.View(); view.Local() {
		view.proposer.SubmitRedis(job)
	} else {
		job.Work.Done(ErrNotApplied)
	}
}

func (r redisNode) Format() int { return r.node.Format() }

func (r redisNode) Now() time.Duration { return time.Duration(r.node.machine.now.Load()) }

func (r redisNode) Members() []redislog.Member {
	var members []redislog.Member
	for _, m := range r.node.raft.sortedMembers() {
		members = append(members, redislog.Member(peernet.PeerAt(m.Address)))
	}
	return members
}

func (r redisNode) Ask(ctx context.Context, m redislog.Member) (string, error) {
	reply, err := r.node.network.Call(ctx, peernet.Peer(m), peernet.PurposeHello)
	switch {
	case err != nil:
		return "", err
	case reply.Cluster != r.node.Cluster():
		return "", nil // a stray node at the member's address, to which no client may be sent
	}
	return reply.RedisAddress, nil
}

func (r redisNode) Dial(ctx context.Context, m redislog.Member) (net.Conn, error) {
	return r.node.network.DialRedis(ctx, peernet.Peer(m))
}

// ServeRedis serves a peer's connection, which Respond has accepted.
func (j *joiner) ServeRedis(conn net.Conn) { j.machine.redisFront().ServePeer(conn) }

// redisFront returns nil until one is attached.
func (m *machine) redisFront() redislog.Front {
	if front := m.front.Load(); front != nil {
		return *front
	}
	return nil
}
