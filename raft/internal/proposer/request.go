package proposer

import (
	"errors"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

// ErrOverloaded says that the leader's queue is full, and nothing happened.
var ErrOverloaded = errors.New("the leader has more requests than it can commit")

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

	Err    error
	Result fsm.Result
	// Lease is the time that was left until Result.Deadline when the command
	// applied. That was after its caller sent it.
	Lease time.Duration

	proposer *Proposer
	// These are guarded by proposer.mu.
	submitted time.Time
	appliedAt time.Duration
	abandoned bool
	watch     *watch
}

// Abandon says that nobody awaits the request any more. Whether it takes
// effect is unknown. A claim that it queued keeps its place for a while.
func (req *Request) Abandon() {
	if p := req.proposer; p != nil {
		p.abandon(req)
	}
}

// check says why the request cannot go in an entry of a format, or returns nil.
func (req *Request) check(format int) *api.Error {
	if req.Command.Op == 0 {
		return nil
	}
	return req.Command.Check(format)
}

func (req *Request) fail(err error) {
	req.Err = err
	req.Done <- req
}

func (req *Request) finish(result fsm.Result) {
	req.Result, req.Lease = result, max(result.Deadline-req.appliedAt, 0)
	req.Done <- req
}
