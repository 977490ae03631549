package client

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
)

const (
	// A deadline is brought forward by a share of the lease for drift: a fiftieth
	// for two clocks that each err by 1%, or a tenth where there is no raw clock
	// and NTP may slew this one. Some slack is for a timer that fires late.
	rawDriftShare    = 50
	slewedDriftShare = 10
	slackShare       = 10
	maxSlack         = 250 * time.Millisecond

	// Timers stand still while the machine is suspended, so the expiry timer
	// is never set for longer than clockCheck.
	clockCheck = time.Second
	// deadlineShift is how much earlier the deadline must come on Go's clock, after
	// a slew or a suspend, for Lock.Deadline's channel to say so.
	deadlineShift = 20 * time.Millisecond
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
	retime   chan struct{} // signalled when a change may bring the next renewal forward
	deadline atomic.Int64  // the instant up to which it is safe; it only rises

	// Client.mu guards the rest.
	ttl          time.Duration
	ttlUnknown   bool          // ttl is only a lower bound, since no reply has given it
	ttlSeq       uint64        // the number of the last change that ttl reflects
	lastSpan     time.Duration // what was left of the lease when it met its maximum hold
	granted      instant       // the end of the lease that it was given, with no margin
	atMaxHold    bool          // renewals can no longer extend it
	lastRenewErr error         // why renewals have failed since the last that succeeded
	expiry       *time.Timer
	moved        chan struct{} // made on demand; see Lock.Deadline
	told         time.Time     // the deadline that went with moved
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
	seq     uint64        // the number of the last change that is known to have been applied
	turn    chan struct{} // made at its first change; see awaitTurn
	removed chan struct{} // made if it is released in the background
}

func (c *Client) newLeaseLocked(id string, ttl time.Duration) *lease {
	l := &lease{client: c, id: id, ttl: ttl, claims: map[string]*claim{}, retime: make(chan struct{}, 1)}
	l.life, l.cancel = context.WithCancelCause(c.life)
	c.leases[l] = struct{}{}
	return l
}

func (l *lease) addLocked(cl *claim) {
	cl.lease = l
	l.claims[cl.id] = cl
	l.names += cl.names
	l.client.claims[cl.id] = append(l.client.claims[cl.id], cl)
}

// remove forgets a claim. If the cluster still has it in a session, the next
// renewal finds it, as an orphan.
func (cl *claim) remove() {
	l := cl.lease
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	delete(l.claims, cl.id)
	l.names -= cl.names
	if twins := slices.DeleteFunc(l.client.claims[cl.id], func(other *claim) bool { return other == cl }); len(twins) > 0 {
		l.client.claims[cl.id] = twins
	} else {
		delete(l.client.claims, cl.id)
	}
	if cl.removed != nil {
		close(cl.removed)
		delete(l.client.releasing, cl)
	}
	if len(l.claims) == 0 && (!l.session || l.life.Err() != nil) {
		l.endLocked(ErrUnlocked)
	}
}

// loseLocked ends one claim's handle, and its lease if that is its own.
func (cl *claim) loseLocked(cause error) {
	if !cl.lease.session {
		cl.lease.endLocked(cause)
	} else if cl.lock != nil {
		cl.lock.cancel(cause)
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
	deadline := sent + length - length/l.client.driftShare - min(l.spanLocked()/slackShare, maxSlack)
	if l.expiry == nil {
		l.expiry = time.AfterFunc(l.untilCheck(deadline), l.expire)
	} else if deadline <= instant(l.deadline.Load()) {
		return
	}
	l.deadline.Store(int64(deadline))
	l.announceLocked()
}

func (l *lease) announceLocked() {
	if l.moved != nil {
		close(l.moved)
		l.moved = nil
	}
}

// untilCheck is when to look at a deadline next. Go's timers run on a clock that
// NTP may slow, so the last look is approached in steps.
func (l *lease) untilCheck(deadline instant) time.Duration {
	left := deadline - l.client.now()
	if left > deadlineShift {
		left -= left / 8
	}
	return min(left, clockCheck)
}

func (l *lease) overdue() bool { return l.client.now() >= instant(l.deadline.Load()) }

// expire ends the lease if it is overdue, and otherwise arranges to look again.
func (l *lease) expire() {
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	if !l.aliveLocked() {
		return
	}
	deadline := instant(l.deadline.Load())
	if l.moved != nil && l.told.Sub(l.client.timeOf(deadline)) > deadlineShift {
		l.announceLocked()
	}
	l.expiry.Reset(l.untilCheck(deadline))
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
