package raft

import (
	"errors"
	"time"

	"github.com/picketlock/picket/fsm"
)

// The ways in which a Request can fail to have a Result.
var (
	// ErrNotApplied says that this node does not lead, and nothing happened.
	ErrNotApplied = errors.New("this node does not lead")
	// ErrUnknown says that the command may have taken effect, or may yet.
	ErrUnknown = errors.New("the lead was lost before the outcome was known")
	// ErrOverloaded says that the leader's queue is full, and nothing happened.
	ErrOverloaded = errors.New("the leader has more requests than it can commit")
)

// Request is one command, or one read, on its way through the leader. It is
// submitted once.
type Request struct {
	// Command with no Op is a read. That is done once an entry made after it
	// has applied, which proves that Node.Read is current.
	Command fsm.Command
	// Done is sent the request when it has its outcome, and must have room. A
	// claim that queues has none until its wait ends.
	Done chan<- *Request
	// Tag is the submitter's own.
	Tag int

	Err    error
	Result fsm.Result
	// Lease is what Result.Deadline was worth when the command applied, which
	// is after its caller sent it.
	Lease time.Duration

	leaderTerm *leaderTerm
	// These are guarded by reign.mu.
	submitted time.Time
	appliedAt time.Duration
	abandoned bool
	watch     *watch
}

// Submit hands requests to the leader's next entry. It does not block.
func (n *Node) Submit(requests []*Request) {
	if r := n.View().leaderTerm; r != nil {
		r.submit(requests)
		return
	}
	for _, req := range requests {
		req.fail(ErrNotApplied)
	}
}

// Abandon says that nobody awaits the request any more. Whether it takes
// effect is unknown. A claim that it queued keeps its place for a while.
func (req *Request) Abandon() {
	if r := req.leaderTerm; r != nil {
		r.abandon(req)
	}
}

func (req *Request) fail(err error) {
	req.Err = err
	req.Done <- req
}

func (req *Request) finish(result fsm.Result) {
	req.Result, req.Lease = result, max(result.Deadline-req.appliedAt, 0)
	req.Done <- req
}
