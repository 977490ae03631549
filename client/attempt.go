package client

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
)

const (
	// attemptTimeout bounds an attempt, beyond its wait_ms. A node holds a call
	// for 3 s at most while it has no leader.
	attemptTimeout = 6 * time.Second

	// A renewal is late after this share of what is left of its lease, within
	// these bounds. So about ten attempts fit into a lease.
	renewalShare      = 8
	minRenewalTimeout = 50 * time.Millisecond
	maxRenewalTimeout = 2 * time.Second

	// Behind a balancer, the monitor's probes can succeed while a request is
	// stuck in a frozen node. There a call is late once its request has been
	// silent for this long. A live node sends a space each second.
	balancedSilence     = 1500 * time.Millisecond
	balancedWaitSilence = 2500 * time.Millisecond
	// Anywhere else a silent wait is late before a proxy's usual idle timeout.
	waitSilence = 20 * time.Second
)

// attempt is one sending of one call.
type attempt struct {
	call api.Call
	sent instant       // which a lease counts from
	wait time.Duration // the call's wait_ms
	// notify is signalled once done is set.
	notify chan<- struct{}
	// done is set after conn, and answer or err.
	done   atomic.Bool
	conn   *connection
	answer api.Answer
	err    error

	batch   atomic.Pointer[batch]
	settled atomic.Bool // answered, failed, or abandoned by its caller
}

// try sends an attempt, and returns the first to have a result, which can be an
// earlier one. It returns neither an attempt nor an error if the new attempt is
// late. That one stays open, since a slow answer is as good as a fast one.
func (op *operation) try(call api.Call) (*attempt, error) {
	if err := op.stopReason(); err != nil {
		return nil, err
	}
	newest := op.start(call)
	waits := op.waitUntil != 0
	op.router.begin(waits)
	defer op.router.end(waits)
	for check := min(op.renewalLateAt(newest), newest.sent+balancedSilence); ; {
		if err := op.await(op.settled, check); err != nil && !errors.Is(err, errTimeout) {
			return nil, err
		}
		if a := op.takeResult(newest); a != nil {
			return a, nil
		}
		now := op.router.now()
		lateAt := op.lateAt(newest)
		if now >= lateAt {
			op.prepareRetry(newest)
			return nil, nil
		}
		// Look again sooner than that: the endpoint may turn out to be a balancer.
		check = min(lateAt, now+max(now-newest.sent, balancedSilence))
	}
}

func (op *operation) start(call api.Call) *attempt {
	op.sent = op.router.now()
	a := &attempt{call: call, sent: op.sent, notify: op.settled}
	switch {
	case call.Acquire != nil:
		if a.wait = op.waitLeft(); a.wait != millis.Duration(call.Acquire.WaitMs) {
			// A copy, since the batcher may still be reading an earlier attempt's.
			again := *call.Acquire
			again.WaitMs = millis.RoundUp(a.wait)
			a.call.Acquire = &again
		}
	case call.Lock != nil:
		a.wait = millis.Duration(call.Lock.WaitMs)
	}
	op.open = append(op.open, a)
	if batcher := &op.router.batchers[op.track]; op.unbatched {
		op.router.spawn(func() { batcher.send(batcher.router.current.Load(), []*attempt{a}) })
	} else {
		batcher.submit(a)
	}
	return a
}

// takeResult removes the finished attempts. It returns one that the cluster
// has answered for good, or else the newest if that has failed.
func (op *operation) takeResult(newest *attempt) (result *attempt) {
	op.open = slices.DeleteFunc(op.open, func(a *attempt) bool {
		if !a.done.Load() {
			return false
		}
		if a.err == nil || !retryable(a.err) || a == newest && result == nil {
			if result == nil || result.err != nil {
				result = a
			}
		} else {
			op.noteFailure(a.conn.link, a.err)
		}
		return true
	})
	return result
}

func (op *operation) renewalLateAt(a *attempt) instant {
	if op.leaseEnd <= a.sent {
		return never
	}
	return a.sent + min(max((op.leaseEnd-a.sent)/renewalShare, minRenewalTimeout), maxRenewalTimeout)
}

// lateAt returns when the call is to be sent again, unless more arrives.
func (op *operation) lateAt(a *attempt) instant {
	late := min(op.renewalLateAt(a), a.expiresAt())
	b := a.batch.Load()
	if b == nil {
		return late
	}
	silentSince := instant(b.lastRead.Load())
	switch balanced := b.conn.balanced(); {
	case balanced && a.wait > 0:
		return min(late, silentSince+balancedWaitSilence)
	case balanced:
		return min(late, silentSince+balancedSilence)
	case a.wait > 0:
		return min(late, silentSince+waitSilence)
	}
	return late
}

func (a *attempt) expiresAt() instant { return a.sent + a.wait + attemptTimeout }

// balanced is endpoint.balanced, or true if the connection may lead to a frozen
// node that the link's other connection has not met. Only a reply shows which node a
// socket leads to: a node can freeze just after the HTTP/2 handshake.
func (c *connection) balanced() bool {
	return c.link.endpoint.balanced() || !c.socketReplied.Load() && !c.link.endpoint.direct.Load()
}

// prepareRetry prepares for another attempt after a late one.
func (op *operation) prepareRetry(late *attempt) {
	balanced := false
	if b := late.batch.Load(); b != nil {
		op.mayHaveApplied = op.mayHaveApplied || b.conn.link.connected.Load()
		op.reportFailure(&silenceError{b.conn.link.silence()})
		if balanced = b.conn.balanced(); balanced || op.leaseEnd != 0 {
			b.conn.redial()
		}
	}
	now := op.router.now()
	op.open = slices.DeleteFunc(op.open, func(a *attempt) bool {
		expired := now >= a.expiresAt()
		// Behind a balancer the next attempt may reach a frozen node, so one
		// earlier wait stays open, to keep the claim's place in the queue.
		if !expired && (a.wait == 0 || a == late && balanced) {
			return false
		}
		if l := op.abandon(a); l != nil && expired {
			// One timeout may be a lost request. Two on one link mean that the node
			// answers probes but no calls.
			if op.timedOutOn == l {
				op.router.failOver(l, l.silence())
			}
			op.timedOutOn = l
		}
		return true
	})
}

// silenceError marks the lack of an answer, which is the least telling of causes.
type silenceError struct{ error }

// abandonAll withdraws the open attempts, and reports whether one of them may
// have taken effect.
func (op *operation) abandonAll() (mayHaveApplied bool) {
	for _, a := range op.open {
		mayHaveApplied = op.abandon(a) != nil || mayHaveApplied
	}
	op.open = nil
	return mayHaveApplied
}

// abandon withdraws an attempt. It returns the link that the attempt may have
// reached, or may yet, and nil if it is sure to reach none.
func (op *operation) abandon(a *attempt) *link {
	b := a.batch.Swap(new(batch)) // which keeps it out of any batch to come
	if b == nil {
		return nil
	}
	finished := !a.settled.CompareAndSwap(false, true) || b.countDown(true)
	if finished && !b.conn.link.connected.Load() {
		return nil
	}
	op.mayHaveApplied = true
	return b.conn.link
}
