package service

import (
	"context"
	"net"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/raft"
)

// Node is what the service needs of the local Raft node. The methods behave as
// those of package raft that have the same names.
type Node interface {
	Log
	State
	Membership
	Name() string
	Ready() bool
	Leader() Leader
	Redis() redislog.Node
}

// Log commits commands and confirms reads, while this node leads.
type Log interface {
	Submit([]*raft.Request)
	Watch(req *raft.Request, lock string, after uint64, wait time.Duration)
	Abandon(*raft.Request)
}

// State is this node's copy of the replicated state.
type State interface {
	// Read calls view while no entry is applied. The channel closes at the next event.
	Read(view func(*fsm.State)) <-chan struct{}
}

// Membership lists and changes the members, while this node leads.
type Membership interface {
	Health() (*api.Cluster, error)
	AddMember(context.Context, raft.Peer) error
	RemoveMember(ctx context.Context, name string) error
	MoveLeader(ctx context.Context, name string) error
}

// Leader is who leads, as far as this node knows.
type Leader struct {
	// Peer is zero if no leader is known.
	raft.Peer
	// Local says that this node leads.
	Local bool
	// Current is cancelled when the leader or the term changes.
	Current context.Context
}

// Forwarder takes calls from a follower to the leader. Each method makes one
// attempt. Its error is raft.ErrNotApplied if nothing was sent, raft.ErrUnknown
// if no reply came, or the leader's refusal of the whole request as *api.Error.
type Forwarder interface {
	// Calls gives the sink at most one answer for each call. It returns nil if
	// the leader began to reply, even if the reply then broke off.
	Calls(ctx context.Context, to Leader, from *Caller, calls []api.Call, answers Sink) error
	// Members returns the members as the leader sees them after the task.
	Members(ctx context.Context, to Leader, from *Caller, task MemberTask) (*api.Cluster, error)
	// Redis returns what the leader's Service.RedisFromPeer gave for the batch.
	Redis(ctx context.Context, to Leader, from *Caller, batch *keyspace.Batch) ([]string, error)
	// ServeRedis is the leader's end of Redis. It serves a follower's connection
	// until that fails, and closes it.
	ServeRedis(conn net.Conn, leader *Service)
}

// RaftNode adapts a real node to Node.
func RaftNode(n *raft.Node) Node { return raftNode{n} }

type raftNode struct{ *raft.Node }

func (n raftNode) Leader() Leader {
	view := n.View()
	return Leader{Peer: view.Leader, Local: view.Local(), Current: view.Current}
}

func (raftNode) Watch(req *raft.Request, lock string, after uint64, wait time.Duration) {
	req.Watch(lock, after, wait)
}

func (raftNode) Abandon(req *raft.Request) { req.Abandon() }
