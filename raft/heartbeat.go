package raft

import hraft "github.com/hashicorp/raft"

// heartbeatingLogStore answers heartbeats while Raft's main loop waits for the disk.
// Otherwise one slow sync on a majority would make the leader step down.
type heartbeatingLogStore struct {
	hraft.LogStore
	node *Node
}

func (a heartbeatingLogStore) StoreLogs(entries []*hraft.Log) error {
	network := a.node.transport.NetworkTransport
	network.SetHeartbeatHandler(a.node.answerHeartbeat)
	defer network.SetHeartbeatHandler(nil)
	return a.LogStore.StoreLogs(entries)
}

// answerHeartbeat changes nothing, unlike Raft's own fast path. No promise
// rests on the answer: it only tells a leader that this node is alive.
func (n *Node) answerHeartbeat(rpc hraft.RPC) {
	<-n.transport.started
	answer := &hraft.AppendEntriesResponse{Term: n.raft.CurrentTerm()}
	if n.storage.stalled() {
		rpc.Respond(answer, errStalled)
		return
	}
	answer.Success = rpc.Command.(*hraft.AppendEntriesRequest).Term == answer.Term
	rpc.Respond(answer, nil)
}
