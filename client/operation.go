package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/picketlock/picket/api"
)

const (
	minBackoff      = 5 * time.Millisecond
	maxBackoff      = 400 * time.Millisecond
	overloadBackoff = time.Second

	// A wait that breaks after this long was cut, as by a proxy's idle timeout.
	cutWaitAfter = time.Second

	balancedCertTries = 8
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
	// leaseEnd is the deadline of the lease that the call renews, or zero.
	leaseEnd instant
	// onFailure, if set, hears of each attempt that fails or is late.
	onFailure func(error)
	// endpoint, if set, is the only one that retryRequest may use.
	endpoint *endpoint
	// needsNoCluster lets retryRequest ask a node that has no cluster yet.
	needsNoCluster bool

	open    []*attempt    // attempts with no result yet, oldest first
	settled chan struct{} // signalled when one of them gets its result

	sent           instant // when the answered, or else the last, attempt began
	writes         bool    // the call can change something
	mayHaveApplied bool    // an attempt may have taken effect
	permanent      bool    // it failed for a reason that no retry will fix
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
	op.writes = call.Validate == nil && call.Lock == nil && call.Locks == nil && call.Sessions == nil && call.Events == nil && call.Claim == nil && call.Top == nil
	if err := op.awaitCluster(); err != nil {
		return api.Answer{}, err
	}
	op.settled = make(chan struct{}, 1)
	for {
		a, err := op.try(call)
		if a != nil {
			if op.sent = a.sent; a.err == nil {
				op.abandonAll()
				op.succeeded(a.conn.link)
				return a.answer, nil
			}
			err = op.failed(a.conn, a.err)
		}
		if err != nil {
			if op.abandonAll() && errors.Is(err, ErrUnavailable) {
				err = cmp.Or(op.stopReason(), err) // again, to report the unknown outcome
			}
			return api.Answer{}, err
		}
	}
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

// retryable reports whether another attempt could succeed after this error.
func retryable(err error) bool {
	switch detailOf(err).Code {
	case "", api.CodeUnavailable, api.CodeOutcomeUnknown, api.CodeOverloaded:
		return true
	}
	return false
}

// noteFailure records an attempt's retryable error.
func (op *operation) noteFailure(l *link, err error) {
	code := detailOf(err).Code
	if code == api.CodeOutcomeUnknown || code == "" && l.connected.Load() && !notApplied(err) {
		op.mayHaveApplied = true
	}
	op.last = err
	op.reportFailure(err)
}

func (op *operation) reportFailure(err error) {
	if op.onFailure != nil {
		op.onFailure(err)
	}
}

// failed deals with an attempt's error. It returns nil, after a pause, if
// another attempt is in order.
func (op *operation) failed(conn *connection, err error) error {
	refusal, l := detailOf(err), conn.link
	if !retryable(err) {
		op.succeeded(l)
		if op.mayHaveApplied && op.writes && denied(refusal) {
			op.permanent = true
			return unknownThenDenied(refusal)
		}
		return refused(refusal)
	}
	op.noteFailure(l, err)
	if op.certFailures++; !untrusted(err) {
		op.certFailures = 0
	}
	ceiling, lasted := maxBackoff, op.router.now()-op.sent
	switch {
	case refusal.Code == "" && op.waitUntil != 0 && lasted > cutWaitAfter && !notApplied(err):
		return nil // if the node is down, the next attempt will show it
	case refusal.Code == "" || refusal.Code == api.CodeUnavailable:
		op.router.requestFailed(conn, err)
	case refusal.Code == api.CodeOverloaded:
		op.router.answered(l)
		ceiling, op.failures = overloadBackoff, max(op.failures, 4)
	}
	if op.allCertsRejected(l.endpoint) {
		op.permanent = true
		return op.unavailable(nil)
	}
	if lasted > overloadBackoff {
		op.failures = 0 // the attempt was slow, so a long backoff would add nothing
	}
	return op.pause(ceiling)
}

// allCertsRejected reports whether every node's certificate was refused, which
// no retry will fix. One endpoint that stands for several nodes gets more tries.
func (op *operation) allCertsRejected(last *endpoint) bool {
	needed := len(*op.router.endpoints.Load())
	if last.severalNodes.Load() {
		needed *= balancedCertTries
	}
	return op.certFailures >= needed
}

// pause backs off, for longer after each failure, with jitter.
func (op *operation) pause(ceiling time.Duration) error {
	pause := min(minBackoff<<min(op.failures, 10), ceiling)
	op.failures++
	if err := op.await(nil, op.router.now()+pause/2+rand.N(pause/2)); !errors.Is(err, errTimeout) {
		return err
	}
	return nil
}

// await returns nil when ready is signalled, errTimeout at until, and another error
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
	if o := op.router.outage.Load(); o != nil && op.certFailures == 0 && !op.permanent {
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
