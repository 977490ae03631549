package proposer

import (
	"errors"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

// ErrOverloaded says that the leader's queue is full, and nothing happened.
var ErrOverloaded = errors.New("the leader has more requests than it can commit")

// Receiver is told a Request's outcome. Its methods must not block.
type Receiver interface {
	// Finish gives the result. lease is the time that was left until its
	// Deadline when the command applied.
	Finish(result fsm.Result, lease time.Duration)
	// Fail gives ErrOverloaded, outcome.ErrNotApplied or outcome.ErrUnknown.
	Fail(error)
}

// Request is one command, or one read, on its way through a Proposer. It is
// submitted once. A claim that queues has no outcome until its wait ends.
type Request struct {
	// Command with no Op is a read.
	Command  *fsm.Command
	Receiver Receiver
	// NoPark finishes an acquire with Result.Waiting instead of parking it.
	NoPark bool

	switchTo int // for a read: the format to which its entry switches the cluster
	proposer *Proposer
	// These are guarded by proposer.mu.
	submitted time.Time
	appliedAt time.Duration
	abandoned bool
	parkedAt  int // its index in proposer.parked, while it is there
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

// pointless reports whether the request would grant a lock to a caller who has
// gone, and so only block it.
func (req *Request) pointless() bool { return req.abandoned && req.Command.Op == fsm.OpAcquire }

func (req *Request) fail(err error) { req.Receiver.Fail(err) }

func (req *Request) finish(result fsm.Result) {
	req.Receiver.Finish(result, max(result.Deadline-req.appliedAt, 0))
}
