package raft

import (
	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/peernet"
)

// heartbeatingLogStore answers heartbeats while Raft's main loop waits for the
// disk. Otherwise one slow sync on a majority would make the leader step down.
type heartbeatingLogStore struct {
	hraft.LogStore
	transport *peernet.Transport
	raft      *consensus
	storage   *storage
}

func (s heartbeatingLogStore) StoreLogs(entries []*hraft.Log) error {
	s.transport.DivertHeartbeats(s.answerHeartbeat)
	defer s.transport.DivertHeartbeats(nil)
	return s.LogStore.StoreLogs(entries)
}

// answerHeartbeat changes no state, unlike Raft's own fast path. Safety does not
// depend on the answer: it only tells a leader that this node is alive.
func (s heartbeatingLogStore) answerHeartbeat(rpc hraft.RPC) {
	<-s.raft.started
	answer := &hraft.AppendEntriesResponse{Term: s.raft.CurrentTerm()}
	if s.storage.stalled() {
		rpc.Respond(answer, peernet.ErrStalled)
		return
	}
	answer.Success = rpc.Command.(*hraft.AppendEntriesRequest).Term == answer.Term
	rpc.Respond(answer, nil)
}
