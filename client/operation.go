package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
)

const (
	// attemptTimeout bounds an attempt, beyond its wait_ms. A node
	// holds a call for 3 s at most while it has no leader.
	attemptTimeout = 6 * time.Second

	minBackoff      = 5 * time.Millisecond
	maxBackoff      = 400 * time.Millisecond
	overloadBackoff = time.Second
)

var errTimeout = errors.New("the attempt timed out")

// operation is one call with its retries: it makes attempts until the cluster
// answers, a context ends or an outage lasts too long. One goroutine uses it.
type operation struct {
	router *router
	ctx    context.Context // the caller's
	life   context.Context // the client's or a lease's; its cause ends the operation
	began  instant
	// outageTimeout is the longest outage to sit through, or never.
	outageTimeout time.Duration
	// waitUntil is the end of the call's wait: zero for none, or never.
	waitUntil instant
	// ignoreCancelUntil is when the end of ctx starts to count.
	ignoreCancelUntil instant
	track             track
	unbatched         bool // share no request, so that abandoning the call closes its request

	sent           instant // when the last attempt began, which a lease counts from
	writes         bool    // the call can change something
	mayHaveApplied bool    // an attempt may have taken effect
	failures       int
	certFailures   int   // failures in a row over a certificate
	timedOutOn     *link // where an attempt last went unanswered
	last           error
}

// operation begins a call that may spend wait in a queue: zero, or up to never.
func (c *Client) operation(ctx context.Context, wait time.Duration) operation {
	op := operation{router: c.router, ctx: ctx, life: c.life, began: c.now(), outageTimeout: cmp.Or(c.cfg.Timeout, defaultTimeout)}
	if wait > 0 {
		op.waitUntil = later(op.began, wait)
	}
	if wait == never && c.cfg.Timeout == 0 {
		op.outageTimeout = never
	}
	return op
}

// later adds without overflow.
func later(at instant, d time.Duration) instant { return at + min(d, never-at) }

// call checks a call, and sends it until it is answered.
func (c *Client) call(ctx context.Context, call api.Call) (api.Answer, error) {
	if err := call.Check(); err != nil {
		return api.Answer{}, refused(err)
	}
	op := c.operation(ctx, 0)
	return op.do(call)
}

// do sends a call until the cluster has answered, or the operation is over.
func (op *operation) do(call api.Call) (api.Answer, error) {
	op.writes = call.Validate == nil && call.Lock == nil && call.Locks == nil && call.Sessions == nil && call.Events == nil
	for {
		if err := op.stopReason(); err != nil {
			return api.Answer{}, err
		}
		a := &attempt{call: call, done: make(chan struct{})}
		err := op.try(a)
		if err == nil {
			if a.err == nil {
				op.succeeded(a.link)
				return a.answer, nil
			}
			err = op.failed(a.link, a.err)
		} else if errors.Is(err, errTimeout) {
			err = nil
		}
		if err != nil {
			return api.Answer{}, err
		}
	}
}

// try sends one attempt. It returns nil once the attempt has an answer or an
// error of its own.
func (op *operation) try(a *attempt) error {
	op.sent = op.router.now()
	wait := op.waitLeft()
	if a.call.Acquire != nil && wait != millis.Duration(a.call.Acquire.WaitMs) {
		// A copy, since the batcher may still be reading an earlier attempt's.
		again := *a.call.Acquire
		again.WaitMs = millis.RoundUp(wait)
		a.call.Acquire = &again
	}
	waits := op.waitUntil != 0
	op.router.begin(waits)
	defer op.router.end(waits)
	if batcher := &op.router.batchers[op.track]; op.unbatched {
		op.router.spawn(func() { batcher.send([]*attempt{a}) })
	} else {
		batcher.submit(a)
	}
	err := op.await(a.done, op.sent+wait+attemptTimeout)
	if err == nil {
		return nil
	}
	if l := a.abandon(); l != nil {
		op.mayHaveApplied = true
		if errors.Is(err, errTimeout) {
			// One timeout may be a lost request. Two on one link mean that the node
			// answers probes but no calls.
			if op.timedOutOn == l {
				op.router.failOver(l, l.silence())
			}
			op.timedOutOn = l
		}
	}
	return cmp.Or(op.stopReason(), errTimeout) // after mayHaveApplied is set, which the error reports
}

// waitLeft is how long the next attempt may wait in a queue. It is a second
// past the context's deadline, so that the caller gets its context's error and
// not ErrBusy.
func (op *operation) waitLeft() time.Duration {
	wait := min(op.waitUntil-op.router.now(), api.MaxDuration)
	if deadline, ok := op.ctx.Deadline(); ok {
		wait = min(wait, min(time.Until(deadline), api.MaxDuration)+time.Second)
	}
	return max(wait, 0)
}

func (op *operation) succeeded(l *link) {
	op.router.answered(l)
	op.failures, op.certFailures, op.last = 0, 0, nil
}

// failed deals with an attempt's error. It returns nil, after a pause, if
// another attempt is in order.
func (op *operation) failed(l *link, err error) error {
	ceiling := maxBackoff
	switch refusal := detailOf(err); refusal.Code {
	case "":
		op.mayHaveApplied = op.mayHaveApplied || l.connected.Load() && !untrusted(err)
		op.router.failOver(l, err)
		if !untrusted(err) {
			op.certFailures = 0
		} else if op.certFailures++; op.allCertsRejected() {
			op.last = err
			return op.unavailable(nil)
		}
	case api.CodeUnavailable:
		op.router.failOver(l, err)
	case api.CodeOutcomeUnknown:
		op.mayHaveApplied = true
	case api.CodeOverloaded:
		op.router.answered(l)
		ceiling, op.failures = overloadBackoff, max(op.failures, 4)
	default:
		op.succeeded(l)
		return refused(refusal)
	}
	op.last = err
	if op.router.now()-op.sent > overloadBackoff {
		op.failures = 0 // the attempt was slow, so a long backoff would add nothing
	}
	return op.pause(ceiling)
}

// allCertsRejected reports whether every node's certificate was refused, which no
// retry will fix.
func (op *operation) allCertsRejected() bool { return op.certFailures >= len(op.router.cfg.Endpoints) }

// pause backs off, for longer after each failure, with jitter.
func (op *operation) pause(ceiling time.Duration) error {
	pause := min(minBackoff<<min(op.failures, 10), ceiling)
	op.failures++
	if err := op.await(nil, op.router.now()+pause/2+rand.N(pause/2)); !errors.Is(err, errTimeout) {
		return err
	}
	return nil
}

// await returns nil when ready is closed, errTimeout at until, and another error
// if the operation is over first.
func (op *operation) await(ready <-chan struct{}, until instant) error {
	done := op.ctx.Done()
	timer := time.NewTimer(min(until, op.outageDeadline()) - op.router.now())
	defer timer.Stop()
	for {
		select {
		case <-ready:
			return nil
		case <-op.life.Done():
		case <-done:
			done = nil
		case <-timer.C:
		}
		if err := op.stopReason(); err != nil {
			return err
		}
		if op.router.now() >= until {
			return errTimeout
		}
		next := min(until, op.outageDeadline())
		if op.ctx.Err() != nil {
			next = min(next, op.ignoreCancelUntil)
		}
		timer.Reset(next - op.router.now())
	}
}

// outageDeadline is the first instant at which outageTimeout could run out.
func (op *operation) outageDeadline() instant {
	outageBegan := op.router.now()
	if o := op.router.outage.Load(); o != nil {
		outageBegan = o.since
	}
	return later(max(op.began, min(outageBegan, op.waitUntil)), op.outageTimeout)
}

// stopReason returns why the operation must stop, or nil.
func (op *operation) stopReason() error {
	switch {
	case op.ctx.Err() != nil && op.router.now() >= op.ignoreCancelUntil:
		if op.clusterAtFault() {
			return op.unavailable(contextError(op.ctx))
		}
		return contextError(op.ctx)
	case op.life.Err() != nil:
		return context.Cause(op.life)
	case op.router.now() >= op.outageDeadline():
		return op.unavailable(nil)
	}
	return nil
}

// clusterAtFault reports whether the cluster is why ctx ended with no answer.
// It is not if the caller cancelled, or if the deadline passed in a lock's queue.
func (op *operation) clusterAtFault() bool {
	switch {
	case op.ignoreCancelUntil != 0:
		return true
	case op.sent == 0 || !errors.Is(op.ctx.Err(), context.DeadlineExceeded):
		return false
	}
	return op.waitUntil == 0 || op.router.outage.Load() != nil || detailOf(op.last).Code == api.CodeOverloaded
}

// unavailable describes a failure to get an answer. ctxErr may be nil.
func (op *operation) unavailable(ctxErr error) error {
	f := &failure{detail: &api.Error{Code: api.CodeUnavailable}}
	last := op.last
	if o := op.router.outage.Load(); o != nil && op.certFailures == 0 {
		last = o.last
	}
	if op.mayHaveApplied && op.writes {
		f.detail.Code = api.CodeOutcomeUnknown
	} else if detailOf(last).Code == api.CodeOverloaded {
		f.detail.Code = api.CodeOverloaded
	}
	f.detail.Message = fmt.Sprintf("the cluster is unavailable after %v", (op.router.now() - op.began).Round(time.Millisecond))
	if last != nil {
		f.detail.Message += ": " + last.Error()
		f.causes = append(f.causes, last)
	}
	if ctxErr != nil {
		f.causes = append(f.causes, ctxErr)
	}
	return f
}
