package raft

import (
	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/peernet"
)

// heartbeatResponder answers heartbeats while Raft's main loop waits for the
// disk. Otherwise one slow sync on a majority would make the leader step down.
type heartbeatResponder struct {
	transport *peernet.Transport
	raft      *consensus
	storage   *storage
}

// during answers heartbeats until write returns. Only Raft's main loop may call
// it, since Raft does not see the heartbeats meanwhile.
func (h heartbeatResponder) during(write func() error) error {
	h.transport.DivertHeartbeats(h.answer)
	defer h.transport.DivertHeartbeats(nil)
	return write()
}

// answer changes no state, unlike Raft's own fast path. Safety does not depend
// on the answer: it only tells a leader that this node is alive.
func (h heartbeatResponder) answer(rpc hraft.RPC) {
	<-h.raft.started
	answer := &hraft.AppendEntriesResponse{Term: h.raft.CurrentTerm()}
	if h.storage.stalled() {
		rpc.Respond(answer, peernet.ErrStalled)
		return
	}
	answer.Success = rpc.Command.(*hraft.AppendEntriesRequest).Term == answer.Term
	rpc.Respond(answer, nil)
}

// heartbeatingLogStore answers heartbeats while entries are appended.
type heartbeatingLogStore struct {
	hraft.LogStore
	heartbeats heartbeatResponder
}

func (s heartbeatingLogStore) StoreLogs(entries []*hraft.Log) error {
	return s.heartbeats.during(func() error { return s.LogStore.StoreLogs(entries) })
}

// heartbeatingStableStore answers heartbeats while a term or a vote is stored.
type heartbeatingStableStore struct {
	hraft.StableStore
	heartbeats heartbeatResponder
}

func (s heartbeatingStableStore) Set(key, value []byte) error {
	return s.heartbeats.during(func() error { return s.StableStore.Set(key, value) })
}

func (s heartbeatingStableStore) SetUint64(key []byte, value uint64) error {
	return s.heartbeats.during(func() error { return s.StableStore.SetUint64(key, value) })
}
