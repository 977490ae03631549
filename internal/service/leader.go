package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
	"github.com/picketlock/picket/raft"
)

// acknowledgeTime is when the leader tells a follower that it has accepted its
// waits. It is well below parkedTime, so the follower knows that by then.
const acknowledgeTime = parkedTime / 2

// manyClaims is the size of a session from which the reply to its renewal needs a turn.
const manyClaims = 1000

// runOnLeader submits the pending calls to this node's log.
func (x *execution) runOnLeader(ctx context.Context, held time.Duration) verdict {
	began := x.beginAttempt(held)
	// Each request is in the channel at most once at a time, so Raft never blocks on it.
	done := make(chan *raft.Request, len(x.pending))
	open := make([]*raft.Request, len(x.pending))
	refused := false
	for i, c := range x.pending {
		open[i] = x.newRequest(i, done)
		if err := x.service.chargeRate(x.caller.key, c, &open[i].Command); err != nil {
			x.refuse(c, err)
			open[i], refused = nil, true
		}
	}
	admitted := open
	if refused {
		admitted = slices.DeleteFunc(slices.Clone(open), func(req *raft.Request) bool { return req == nil })
	}
	x.service.node.Submit(admitted)
	x.awaitResults(ctx, open, len(admitted), done)
	return x.endAttempt(began, true)
}

// newRequest makes the request for a pending call. Only one with a wait slot may park.
func (x *execution) newRequest(i int, done chan<- *raft.Request) *raft.Request {
	c := x.pending[i]
	return &raft.Request{Command: c.kind.Command(&c.Call, x.caller.key), Done: done, Tag: i, NoPark: !c.hasSlot}
}

// awaitResults returns when every request is done, or ctx is cancelled.
func (x *execution) awaitResults(ctx context.Context, open []*raft.Request, left int, done chan *raft.Request) {
	watching := make([]bool, len(open))
	var acknowledge <-chan time.Time
	if x.caller.Forwarded && x.waits.inUse > 0 {
		acknowledge = time.After(acknowledgeTime)
	}
	for left > 0 {
		if len(done) == 0 {
			x.caller.EndTurn()
			x.sink.Flush()
		}
		select {
		case req := <-done:
			c := x.pending[req.Tag]
			if !x.turnToAnswer(ctx, c, req, len(done)) {
				x.abandon(open)
				return
			}
			if req.Err == nil && !watching[req.Tag] && x.startWatch(c, req) {
				watching[req.Tag] = true
				continue
			}
			if open[req.Tag] = nil; req.Result.Waiting {
				open[req.Tag] = x.joinWait(req.Tag, done)
			} else {
				x.answerFromLog(c, req)
			}
			if open[req.Tag] == nil {
				left--
			}
		case <-acknowledge:
			x.sink.Acknowledge()
		case <-ctx.Done():
			x.abandon(open)
			return
		}
	}
}

// turnToAnswer takes a turn if answering a request, and the others that are ready,
// can take long. It returns false if ctx ends first.
func (x *execution) turnToAnswer(ctx context.Context, c *call, req *raft.Request, ready int) bool {
	switch {
	case req.Err == nil && c.kind.command == nil && !c.kind.quick:
		x.caller.EndTurn() // each read of a batch queues anew
		return x.caller.TakeTurn(ctx, x.sink.Flush)
	case x.service.KeysOn() && (ready > smallBatch || len(req.Result.Claims) > manyClaims):
		return x.caller.TakeTurn(ctx, nil) // many waits can end at once, and a session's renewal lists its claims
	}
	return true
}

// joinWait handles an acquire that asked for no wait, but repeats the id of a waiter,
// and so shares its wait. It returns the request that waits, or nil if it has no slot.
func (x *execution) joinWait(i int, done chan<- *raft.Request) *raft.Request {
	if err := x.waits.acquire(); err != nil {
		x.refuse(x.pending[i], err)
		return nil
	}
	x.pending[i].hasSlot = true
	req := x.newRequest(i, done)
	x.service.node.Submit([]*raft.Request{req})
	return req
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
