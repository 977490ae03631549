package peernet

import (
	"errors"
	"io"
	"slices"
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

// ErrStalled is what a node with a stalled disk gives in place of a heartbeat,
// or of the answer to one.
var ErrStalled = errors.New("this node's disk has stalled")

// Disk is the node's own log store.
type Disk interface {
	// Stalled reports whether a write has been in progress for too long.
	Stalled() bool
	// SyncedTo waits until the entries up to an index are synced.
	SyncedTo(index uint64) error
}

// Role is what Raft is doing on this node.
type Role interface {
	// Replicates reports whether this node leads in a term, with a member at an address.
	Replicates(term uint64, to hraft.ServerAddress) bool
}

// Transport is hashicorp/raft's transport, with Picket's corrections. It embeds
// the concrete type, since behind the interface Raft would not find pre-vote.
type Transport struct {
	*hraft.NetworkTransport
	contacts
	network *Network
	disk    Disk
	role    Role
}

var _ hraft.WithPreVote = (*Transport)(nil)

// NewTransport returns a Transport that accepts calls at once. Closing it closes network.
func NewTransport(network *Network, disk Disk, role Role, logger hclog.Logger) *Transport {
	t := &Transport{network: network, disk: disk, role: role}
	t.NetworkTransport = hraft.NewNetworkTransportWithConfig(&hraft.NetworkTransportConfig{
		Stream: streamLayer{network, &t.contacts}, Logger: logger, Timeout: rpcTimeout, MsgpackUseNewTimeFormat: true,
		MaxPool: maxPooled,
	})
	t.TimeoutScale = snapshotScale
	return t
}

// SetHeartbeatHandler ignores Raft's fast path for heartbeats, which changes the
// term outside Raft's main loop.
func (*Transport) SetHeartbeatHandler(func(hraft.RPC)) {}

// DivertHeartbeats passes heartbeats to handler or, if it is nil, to Raft's main loop.
func (t *Transport) DivertHeartbeats(handler func(hraft.RPC)) {
	t.NetworkTransport.SetHeartbeatHandler(handler)
}

// AppendEntriesPipeline always refuses.
//
// Invariant: every entry goes through AppendEntries, which holds back the answer
// until the leader's own write is synced. A pipeline would bypass that, and an
// entry could commit while it was on one disk of three.
func (*Transport) AppendEntriesPipeline(hraft.ServerID, hraft.ServerAddress) (hraft.AppendPipeline, error) {
	return nil, hraft.ErrPipelineReplicationNotSupported
}

// AppendEntries keeps trying a member that is down. Told of each failure,
// Raft would back off for up to 10 s, and leave it behind after its return.
func (t *Transport) AppendEntries(id hraft.ServerID, to hraft.ServerAddress, req *hraft.AppendEntriesRequest, resp *hraft.AppendEntriesResponse) error {
	heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0
	last := req.PrevLogEntry + uint64(len(req.Entries))
	// Invariant: a follower commits only entries that match the leader's. Left to
	// itself it commits up to its own last entry, even past what this call compares.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, last)
	if format := highestFormat(req.Entries); format > t.network.config.Host.Format() {
		t.updateContact(id, func(c *Contact) { c.sending = format }) // see olderPeerConn
		defer t.updateContact(id, func(c *Contact) { c.sending = 0 })
	}
	for {
		if t.disk.Stalled() {
			return ErrStalled // without heartbeats, the followers elect another leader
		}
		sent := time.Now()
		err := t.appendOnce(id, to, req, resp)
		// Invariant: Raft hears of no follower's copy of an entry before the
		// leader's own is synced. The leader's write overlaps its followers', and
		// Raft counts it as made. The answer is recorded only after this wait, or a
		// leadership transfer would take the member for caught up before Raft does.
		if err == nil && len(req.Entries) > 0 {
			if err := t.disk.SyncedTo(last); err != nil {
				return err
			}
		}
		t.updateContact(id, func(c *Contact) { c.record(sent, req, resp, err) })
		if err == nil || heartbeat || !t.awaitRetry(to, req.Term) {
			return err
		}
	}
}

// appendOnce makes one try. A follower refuses a repeat of the first entries
// after a snapshot, as it has no entry before them to compare, and Raft would
// send it that snapshot again and again. So its last entry is compared instead.
func (t *Transport) appendOnce(id hraft.ServerID, to hraft.ServerAddress, req *hraft.AppendEntriesRequest, resp *hraft.AppendEntriesResponse) error {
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

// InstallSnapshot waits for a member that is down, so that Raft does not back off.
//
// It sends nothing to a member that already has the snapshot's last entry. A
// member with a slow disk installs a snapshot after the call has timed out, and
// would otherwise be sent it for ever.
func (t *Transport) InstallSnapshot(id hraft.ServerID, to hraft.ServerAddress, req *hraft.InstallSnapshotRequest, resp *hraft.InstallSnapshotResponse, data io.Reader) error {
	for err := t.Contact(id).Failure; err != nil; err = t.Contact(id).Failure {
		if !t.awaitRetry(to, req.Term) {
			return err
		}
	}
	probe := &hraft.AppendEntriesRequest{RPCHeader: req.RPCHeader, Term: req.Term, PrevLogEntry: req.LastLogIndex, PrevLogTerm: req.LastLogTerm}
	var answer hraft.AppendEntriesResponse
	if err := retryStaleConnections(func() error { return t.NetworkTransport.AppendEntries(id, to, probe, &answer) }); err != nil {
		return err
	}
	if answer.Success && req.LastLogIndex > 0 {
		*resp = hraft.InstallSnapshotResponse{RPCHeader: answer.RPCHeader, Term: answer.Term, Success: true}
		return nil
	}
	return t.NetworkTransport.InstallSnapshot(id, to, req, resp, data)
}

// RequestPreVote is retried past stale connections.
func (t *Transport) RequestPreVote(id hraft.ServerID, to hraft.ServerAddress, req *hraft.RequestPreVoteRequest, resp *hraft.RequestPreVoteResponse) error {
	return retryStaleConnections(func() error { return t.NetworkTransport.RequestPreVote(id, to, req, resp) })
}

// RequestVote is retried past stale connections.
func (t *Transport) RequestVote(id hraft.ServerID, to hraft.ServerAddress, req *hraft.RequestVoteRequest, resp *hraft.RequestVoteResponse) error {
	return retryStaleConnections(func() error { return t.NetworkTransport.RequestVote(id, to, req, resp) })
}

// retryStaleConnections repeats a call until the pool of connections is empty. Followers do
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
func (t *Transport) awaitRetry(to hraft.ServerAddress, term uint64) bool {
	return clock.Sleep(t.network.ctx, retryPause) && t.role.Replicates(term, to)
}
