package raft

import (
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/clock"
)

const (
	rpcTimeout = 2 * time.Second
	retryPause = 50 * time.Millisecond
	maxPooled  = 3 // idle connections to each member
	// A snapshot gets rpcTimeout for each so many bytes.
	snapshotScale = 1 << 20
)

var errStalled = errors.New("this node's disk has stalled")

// transport mends the library's. It embeds the concrete type, since behind
// the interface Raft would not find pre-vote.
type transport struct {
	*hraft.NetworkTransport
	node    *Node
	started chan struct{} // closes once node.raft is set

	mu       sync.Mutex
	contacts map[hraft.ServerID]*contact
}

var _ hraft.WithPreVote = (*transport)(nil)

// contact is what the leader has heard from a member.
type contact struct {
	answered time.Time // when the latest call that it answered was sent
	failure  error     // of the latest call
	term     uint64
	match    uint64 // the last entry that it is known to have, in term
	version  string
}

func newTransport(n *Node, logger hclog.Logger) *transport {
	inner := hraft.NewNetworkTransportWithConfig(&hraft.NetworkTransportConfig{
		Stream: n.streams, Logger: logger, Timeout: rpcTimeout, MsgpackUseNewTimeFormat: true,
		MaxPool:         maxPooled,
		MaxRPCsInFlight: 1, // pipelining can wedge a follower
	})
	inner.TimeoutScale = snapshotScale
	return &transport{NetworkTransport: inner, node: n, started: make(chan struct{}), contacts: map[hraft.ServerID]*contact{}}
}

// SetHeartbeatHandler turns off the fast path for heartbeats, which changes
// the term behind the back of Raft's main loop.
func (*transport) SetHeartbeatHandler(func(hraft.RPC)) {}

func (t *transport) updateContact(id hraft.ServerID, change func(*contact)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.contacts[id] == nil {
		t.contacts[id] = new(contact)
	}
	change(t.contacts[id])
}

func (t *transport) contact(id hraft.ServerID) (c contact) {
	t.updateContact(id, func(known *contact) { c = *known })
	return c
}

// AppendEntries keeps trying a member that is down. Told of each failure,
// Raft would back off for up to 10 s, and leave it behind after its return.
func (t *transport) AppendEntries(id hraft.ServerID, to hraft.ServerAddress, req *hraft.AppendEntriesRequest, resp *hraft.AppendEntriesResponse) error {
	heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0
	last := req.PrevLogEntry + uint64(len(req.Entries))
	// A follower commits as far as it is told and has entries, even those of
	// its own that this call has not compared with the leader's.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, last)
	for {
		if t.node.storage.stalled() {
			return errStalled // silence lets another node lead
		}
		sent := time.Now()
		err := t.appendOnce(id, to, req, resp)
		// The answer is held (see overlap.go) before it is noted, or a hand-over
		// would take the member for caught up while Raft does not.
		if err == nil && len(req.Entries) > 0 {
			if err := t.node.storage.syncedTo(last); err != nil {
				return err
			}
		}
		t.updateContact(id, func(c *contact) {
			if c.term != req.Term {
				c.term, c.match = req.Term, 0
			}
			if c.failure = err; err == nil && resp.Term == req.Term && sent.After(c.answered) {
				c.answered = sent
			}
			if err == nil && resp.Success {
				c.match = max(c.match, last)
			}
		})
		if err == nil || heartbeat || !t.awaitRetry(to, req.Term) {
			return err
		}
	}
}

// appendOnce makes one try. A follower refuses a repeat of the first entries
// after a snapshot, as it has no entry before them to compare, and Raft would
// send it that snapshot again and again. So its last entry is compared instead.
func (t *transport) appendOnce(id hraft.ServerID, to hraft.ServerAddress, req *hraft.AppendEntriesRequest, resp *hraft.AppendEntriesResponse) error {
	err := t.NetworkTransport.AppendEntries(id, to, req, resp)
	if err != nil || resp.Success || resp.Term > req.Term {
		return err
	}
	i := slices.IndexFunc(req.Entries, func(entry *hraft.Log) bool { return entry.Index == resp.LastLog })
	if i < 0 {
		return nil
	}
	rest := *req
	rest.PrevLogEntry, rest.PrevLogTerm, rest.Entries = req.Entries[i].Index, req.Entries[i].Term, req.Entries[i+1:]
	return t.NetworkTransport.AppendEntries(id, to, &rest, resp)
}

// InstallSnapshot waits for a member that is down, for the same reason.
func (t *transport) InstallSnapshot(id hraft.ServerID, to hraft.ServerAddress, req *hraft.InstallSnapshotRequest, resp *hraft.InstallSnapshotResponse, data io.Reader) error {
	for err := t.contact(id).failure; err != nil; err = t.contact(id).failure {
		if !t.awaitRetry(to, req.Term) {
			return err
		}
	}
	return t.NetworkTransport.InstallSnapshot(id, to, req, resp, data)
}

func (t *transport) RequestPreVote(id hraft.ServerID, to hraft.ServerAddress, req *hraft.RequestPreVoteRequest, resp *hraft.RequestPreVoteResponse) error {
	return retryStaleConnections(func() error { return t.NetworkTransport.RequestPreVote(id, to, req, resp) })
}

func (t *transport) RequestVote(id hraft.ServerID, to hraft.ServerAddress, req *hraft.RequestVoteRequest, resp *hraft.RequestVoteResponse) error {
	return retryStaleConnections(func() error { return t.NetworkTransport.RequestVote(id, to, req, resp) })
}

// retryStaleConnections repeats a call until the pool has run dry. Followers do
// not talk between elections, so a connection to one that has since restarted
// is found dead only now, and Raft would lose a whole election to each.
func retryStaleConnections(call func() error) error {
	err := call()
	for try := 0; try < maxPooled && err != nil && !errors.Is(err, errNoConnection); try++ {
		err = call()
	}
	return err
}

// awaitRetry waits before another try, and reports whether Raft still wants one.
func (t *transport) awaitRetry(to hraft.ServerAddress, term uint64) bool {
	<-t.started
	n := t.node
	return clock.Sleep(n.alive, retryPause) && n.raft.State() == hraft.Leader && n.raft.CurrentTerm() == term &&
		slices.ContainsFunc(n.members(), func(m hraft.Server) bool { return m.Address == to })
}
