package client

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
)

const (
	// A deadline is brought forward by a fiftieth of the lease, for two clocks
	// that each drift by 1%, and by some slack, for a timer that fires late.
	driftShare = 50
	slackShare = 10
	maxSlack   = 250 * time.Millisecond

	// Timers stand still while the machine is suspended, so the expiry timer
	// is never set for longer than clockCheck.
	clockCheck = time.Second

	minRenewalGap     = 100 * time.Millisecond
	refusedRenewalGap = 5 * time.Second
)

// lease is the client's side of a session, or of one claim's own lease. Once
// it has ended, nothing revives it: not even a renewal that succeeds late.
type lease struct {
	client   *Client
	id       string
	session  bool
	borrowed bool // from Attach, so Close leaves it held
	life     context.Context
	cancel   context.CancelCauseFunc
	opened   chan struct{} // closed when a session is ready for claims
	deadline atomic.Int64  // the instant up to which it is safe; it only rises

	// Client.mu guards the rest.
	ttl          time.Duration
	granted      instant // the end of the lease that it was given, with no margin
	atMaxHold    bool    // renewals can no longer extend it
	lastRenewErr error   // why renewals have failed since the last that succeeded
	expiry       *time.Timer
	moved        chan struct{} // made on demand, and closed when deadline rises
	claims       map[string]*claim
	names        int // how many locks its claims name in all
}

// claim is a claim that the cluster may have, from before it is asked for
// until its release is confirmed.
type claim struct {
	id    string
	owner string
	names int
	lease *lease

	// Client.mu guards these.
	lock    *Lock // nil until granted
	heldAt  instant
	removed chan struct{} // made if it is released in the background
}

func (c *Client) newLeaseLocked(id string, ttl time.Duration) *lease {
	l := &lease{client: c, id: id, ttl: ttl, claims: map[string]*claim{}}
	l.life, l.cancel = context.WithCancelCause(c.life)
	c.leases[l] = struct{}{}
	return l
}

func (l *lease) addLocked(cl *claim) {
	cl.lease = l
	l.claims[cl.id] = cl
	l.names += cl.names
}

// remove forgets a claim. If the cluster still has it in a session, the next
// renewal finds it, as an orphan.
func (cl *claim) remove() {
	l := cl.lease
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	delete(l.claims, cl.id)
	l.names -= cl.names
	if cl.removed != nil {
		close(cl.removed)
		delete(l.client.releasing, cl)
	}
	if len(l.claims) == 0 && (!l.session || l.life.Err() != nil) {
		l.endLocked(ErrUnlocked)
	}
}

// extendLocked moves the deadline, given a lease_ms and the instant at which
// its request was sent.
//
// Invariant: the deadline passes before the cluster can end the lease. The
// cluster starts counting no sooner than the request arrives, so a count from
// the send ends first, however slow the reply. The margin covers clock drift.
//
// Invariant: an overdue lease is never extended. Its holder may have been told.
func (l *lease) extendLocked(sent instant, leaseMs int64) {
	if l.expiry != nil && !l.aliveLocked() {
		return
	}
	length := millis.Duration(leaseMs)
	l.granted, l.lastRenewErr = sent+length, nil
	deadline := sent + length - length/driftShare - min(l.ttl/slackShare, maxSlack)
	if l.expiry == nil {
		l.expiry = time.AfterFunc(min(deadline-l.client.now(), clockCheck), l.expire)
	} else if deadline <= instant(l.deadline.Load()) {
		return
	}
	l.deadline.Store(int64(deadline))
	if l.moved != nil {
		close(l.moved)
		l.moved = nil
	}
}

func (l *lease) overdue() bool { return l.client.now() >= instant(l.deadline.Load()) }

// expire ends the lease if it is overdue, and otherwise arranges to look again.
func (l *lease) expire() {
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	if l.aliveLocked() {
		l.expiry.Reset(min(instant(l.deadline.Load())-l.client.now(), clockCheck))
	}
}

// aliveLocked reads the clock rather than trust the timer, which is behind in
// a process that has just been resumed.
func (l *lease) aliveLocked() bool {
	if l.life.Err() == nil && l.expiry != nil && l.overdue() {
		l.endLocked(l.expiredLocked())
	}
	return l.life.Err() == nil
}

func (l *lease) expiredLocked() error {
	if l.atMaxHold {
		return lost(api.ReasonMaxHold, "it reached its maximum hold")
	}
	why := "its lease could not be renewed in time"
	cause := l.lastRenewErr
	if o := l.client.router.outage.Load(); o != nil && (cause == nil || errors.As(cause, new(*silenceError))) {
		cause = o.last // the monitor may know why no answer comes
	}
	if cause != nil {
		why += ": " + cause.Error()
	}
	return lost(api.ReasonExpired, why)
}

// endLocked ends the lease and its locks' contexts. It releases nothing,
// because the holders need what is left of the lease to stop their work.
func (l *lease) endLocked(cause error) {
	l.cancel(cause)
	if l.expiry != nil {
		l.expiry.Stop()
	}
	for _, cl := range l.claims {
		if cl.lock != nil {
			cl.lock.cancel(cause)
		}
	}
	if len(l.claims) == 0 && l.client.life.Err() == nil { // Close still has to close it
		delete(l.client.leases, l)
	}
}

func (l *lease) end(cause error) {
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	l.endLocked(cause)
}

// closeCallLocked returns the call, if any, with which Close gives the lease
// up, and whether a lock may depend on it.
func (l *lease) closeCallLocked() (call api.Call, needed bool) {
	id := &api.IDRequest{ID: l.id}
	switch cl := l.claims[l.id]; {
	case l.session && l.expiry != nil:
		return api.Call{CloseSession: id}, len(l.claims) > 0
	case cl != nil && (!l.borrowed || cl.removed != nil):
		return api.Call{Release: id}, true
	}
	return api.Call{}, false
}

// renewLoop renews the lease until it ends.
func (l *lease) renewLoop() {
	timer := time.NewTimer(l.untilRenewal())
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-l.life.Done():
			return
		}
		l.renew()
		timer.Reset(max(l.untilRenewal(), minRenewalGap))
	}
}

// untilRenewal leaves two thirds of the TTL for the renewal to get through.
func (l *lease) untilRenewal() time.Duration {
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	switch {
	case l.atMaxHold: // only to learn of a revoke
		return l.ttl / 3
	case l.lastRenewErr != nil:
		return min(l.ttl/10, refusedRenewalGap)
	}
	return l.granted - l.ttl*2/3 - l.client.now()
}

func (l *lease) renew() {
	c := l.client
	op := c.operation(context.Background(), 0)
	op.life, op.outageTimeout, op.track = l.life, never, leaseTrack
	call := api.Call{Renew: &api.IDRequest{ID: l.id}}
	if l.session {
		call = api.Call{RenewSession: call.Renew}
	}
	op.onFailure = func(err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		l.noteRenewErrLocked(err)
	}
	c.mu.Lock()
	if !l.atMaxHold {
		op.leaseEnd = instant(l.deadline.Load())
	}
	c.mu.Unlock()
	answer, err := op.do(call)

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !l.aliveLocked():
	case errors.Is(err, ErrLost):
		l.endLocked(l.lossOf(detailOf(err)))
	case err != nil:
		l.noteRenewErrLocked(err) // such as a withdrawn key; the lease stands until its deadline
	case l.session:
		l.reconcileLocked(op.sent, answer.RenewSession.Claims)
		l.extendLocked(op.sent, answer.RenewSession.LeaseMs)
	default:
		// Only a maximum hold makes a renewal give less than the TTL.
		l.atMaxHold = l.atMaxHold || answer.Renew.LeaseMs < l.ttl.Milliseconds()-1
		l.extendLocked(op.sent, answer.Renew.LeaseMs)
	}
}

// noteRenewErrLocked keeps the last of the most telling causes. A refused key or
// certificate on one node says more than that the next node was down.
func (l *lease) noteRenewErrLocked(err error) {
	weight := func(err error) int {
		switch {
		case err == nil || errors.Is(err, errMoved):
			return 0
		case errors.As(err, new(*silenceError)):
			return 1
		case errors.Is(err, ErrDenied) || untrusted(err):
			return 3
		}
		return 2
	}
	if w := weight(err); w > 0 && w >= weight(l.lastRenewErr) {
		l.lastRenewErr = err
	}
}

func (l *lease) lossOf(refusal *api.Error) error {
	if l.session {
		return lost(api.ReasonSessionEnded, refusal.Message)
	}
	return lost(refusal.Reason, refusal.Message)
}
