// Package redislog is what a Raft node and the lock service share to serve Redis
// commands. It keeps those names out of package raft, whose exports are for good,
// and it keeps commands and scripts out of that package's imports.
package redislog

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/picketlock/picket/internal/keyspace"
)

// A Job can fail as a raft.Request does, or with one of these, after which
// nothing was applied.
var (
	// ErrUnfit says that the log or the state machine would not take the job's draft.
	ErrUnfit = errors.New("the effects of Redis commands were refused")
	// ErrPanicked says that Work.Draft panicked. It is wrapped with the stack.
	ErrPanicked = errors.New("a Redis command panicked")
)

// Job is one batch of commands on its way through the leader. It is submitted once.
type Job struct {
	// Key names the caller's API key, and Bytes is the batch's size.
	Key   string
	Bytes int
	// Conn and Script say where the batch comes from and what it runs. A batch is
	// expected to be heavy if a recent one with either was. Script may be empty.
	Conn, Script string
	Work         Work
}

// Work is what a Job does. Its methods must not block, and a node never calls Draft
// for two jobs at once.
type Work interface {
	// Draft runs the commands. left is the part of the entry's work budget that is
	// unused, from 0 to 1, and it returns the part that it used. It is called again,
	// on a new draft, if the entry certainly did not apply.
	Draft(draft keyspace.EntryDraft, left float64) (used float64)
	// Done is called once: with nil when the last draft has applied, or else with
	// why it has not.
	Done(error)
}

// Front is what a node tells the service. No method but ServePeer may block.
type Front interface {
	// Address returns where Redis clients reach this node, or "".
	Address() string
	// HasSubscribers is asked before each entry applies. A subscriber that comes while
	// it applies misses its wake-ups, and must read the state afterwards.
	HasSubscribers() bool
	// Published is given an entry's messages as that applies.
	Published([]keyspace.Message)
	// Restored says that a snapshot has replaced the state, so messages were skipped.
	Restored()
	// ServePeer serves a follower's connection, and closes it.
	ServePeer(net.Conn)
}

// Member is a member of the cluster, and the HOST:PORT at which its peers reach it.
type Member struct{ Name, Address string }

// Node is the Redis side of a Raft node.
type Node interface {
	// Attach names the node's Front. Until then the node refuses peers' batches.
	Attach(Front)
	// Submit hands a job to the leader's next entry. It does not block.
	Submit(*Job)
	// Format returns the format of the cluster's log, as far as this node knows.
	Format() int
	// Now returns the cluster time of the last entry that this node has applied.
	Now() time.Duration
	// Members returns the members, by name.
	Members() []Member
	// Ask returns the Front.Address of a member.
	Ask(context.Context, Member) (string, error)
	// Dial opens a connection to the Front.ServePeer of a member. Both ends have
	// proved the cluster secret.
	Dial(context.Context, Member) (net.Conn, error)
}
