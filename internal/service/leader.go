package service

import (
	"context"
	"errors"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
	"github.com/picketlock/picket/raft"
)

// acknowledgeTime is when the leader tells a follower that it has accepted its
// waits. It is well below parkedTime, so the follower knows that by then.
const acknowledgeTime = parkedTime / 2

// runOnLeader submits the pending calls to this node's log.
func (x *execution) runOnLeader(ctx context.Context, held time.Duration) verdict {
	began := x.beginAttempt(held)
	// Each request is in the channel at most once at a time, so Raft never blocks on it.
	done := make(chan *raft.Request, len(x.pending))
	open := make([]*raft.Request, len(x.pending))
	for i, c := range x.pending {
		open[i] = &raft.Request{Command: c.kind.Command(&c.Call, x.caller.key), Done: done, Tag: i}
	}
	x.service.node.Submit(open)
	x.awaitResults(ctx, open, done)
	return x.endAttempt(began, true)
}

// awaitResults returns when every request is done, or ctx is cancelled.
func (x *execution) awaitResults(ctx context.Context, open []*raft.Request, done <-chan *raft.Request) {
	watching := make([]bool, len(open))
	var acknowledge <-chan time.Time
	if x.caller.Forwarded && x.waits.inUse > 0 {
		acknowledge = time.After(acknowledgeTime)
	}
	for left := len(open); left > 0; {
		if len(done) == 0 {
			x.sink.Flush()
		}
		select {
		case req := <-done:
			c := x.pending[req.Tag]
			if req.Err == nil && !watching[req.Tag] && x.startWatch(c, req) {
				watching[req.Tag] = true
				continue
			}
			x.answerFromLog(c, req)
			open[req.Tag] = nil
			left--
		case <-acknowledge:
			x.sink.Acknowledge()
		case <-ctx.Done():
			x.abandon(open)
			return
		}
	}
}

// startWatch reports whether the call is a read that waits for a change. If so,
// its request will be done a second time.
func (x *execution) startWatch(c *call, req *raft.Request) bool {
	if c.kind.watch == nil || *c.kind.waitMs(&c.Call) == 0 {
		return false
	}
	lock, after := c.kind.watch(&c.Call)
	x.service.node.Watch(req, lock, after, millis.Duration(*c.kind.waitMs(&c.Call)))
	return true
}

func (x *execution) abandon(open []*raft.Request) {
	for i, req := range open {
		if req != nil {
			x.service.node.Abandon(req)
			x.pending[i].mayHaveApplied = true
		}
	}
}

// answerFromLog answers a call from its request, or leaves it for a retry.
func (x *execution) answerFromLog(c *call, req *raft.Request) {
	switch refused := req.Result.Refusal; {
	case errors.Is(req.Err, raft.ErrOverloaded):
		x.refuse(c, Overloaded(req.Err.Error()))
	case req.Err != nil:
		c.mayHaveApplied = c.mayHaveApplied || !notApplied(req.Err)
	case refused != nil && refused.Code == api.CodeDeadlock:
		x.refuse(c, visibleDeadlock(x.caller.key, refused))
	case refused != nil:
		x.refuse(c, refused)
	case c.kind.read != nil:
		x.answer(c, c.kind.read(x.service.node, x.caller.key, &c.Call))
	case c.kind.summary != nil:
		x.answer(c, c.kind.summary(x.service, x.caller.key, &c.Call))
	default:
		x.answer(c, c.kind.reply(req))
	}
}

// notApplied reports whether a failed attempt certainly changed nothing. Any
// error that it does not know leaves the outcome unknown.
func notApplied(err error) bool { return errors.Is(err, raft.ErrNotApplied) }
