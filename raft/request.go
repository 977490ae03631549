package raft

import (
	"time"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/proposer"
)

// Request is one command, or one read, on its way through the leader. It is
// submitted once.
type Request struct {
	// Command with no Op is a read. That is done once an entry made after it
	// has applied, which proves that Node.Read is current.
	Command fsm.Command
	// Done is sent the request when it has its outcome, and must have room. A
	// claim that queues has no outcome until its wait ends.
	Done chan<- *Request
	// Tag is the submitter's own.
	Tag int
	// NoPark makes a claim that queues done at once, with Result.Waiting. The
	// request does not count as open, so the claim may lose its place later.
	NoPark bool

	Err    error
	Result fsm.Result
	// Lease is the time that was left until Result.Deadline when the command
	// applied. That was after its caller sent it.
	Lease time.Duration

	inner proposer.Request
}

// Submit hands requests to the leader's next entry. It does not block. A command
// that the log cannot hold is done at once, with a Result.Refusal.
func (n *Node) Submit(requests []*Request) {
	if view := n.View(); view.Local() {
		view.proposer.Submit(func(yield func(*proposer.Request) bool) {
			for _, req := range requests {
				req.inner.Command, req.inner.Receiver, req.inner.NoPark = &req.Command, (*receiver)(req), req.NoPark
				if !yield(&req.inner) {
					return
				}
			}
		})
		return
	}
	for _, req := range requests {
		(*receiver)(req).Fail(ErrNotApplied)
	}
}

// Abandon says that nobody awaits the request any more. Whether it takes
// effect is unknown. A claim that it queued keeps its place for a while.
func (req *Request) Abandon() { req.inner.Abandon() }

// Watch sends a read that is done to its Done once more: when the lock has
// changed after a revision, or the wait is over.
func (req *Request) Watch(lock string, after uint64, wait time.Duration) {
	req.inner.Watch(lock, after, wait)
}

// receiver is a Request as a proposer.Receiver.
type receiver Request

func (r *receiver) Finish(result fsm.Result, lease time.Duration) {
	r.Result, r.Lease = result, lease
	r.Done <- (*Request)(r)
}

func (r *receiver) Fail(err error) {
	r.Err = err
	r.Done <- (*Request)(r)
}
