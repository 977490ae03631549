package client

import (
	"context"
	"errors"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
)

const (
	minRenewalGap     = 100 * time.Millisecond
	refusedRenewalGap = 5 * time.Second
)

// renewLoop renews the lease until it ends.
func (l *lease) renewLoop() {
	timer := time.NewTimer(l.untilRenewal())
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			l.renew()
		case <-l.retime:
		case <-l.life.Done():
			return
		}
		timer.Reset(max(l.untilRenewal(), minRenewalGap))
	}
}

// untilRenewal leaves two thirds of the TTL for the renewal to get through. A
// lease that reaches further, or can go no further, is still renewed every third
// of the TTL, to learn of a revoke.
func (l *lease) untilRenewal() time.Duration {
	l.client.mu.Lock()
	defer l.client.mu.Unlock()
	switch {
	case l.atMaxHold:
		return l.spanLocked() / 3
	case l.lastRenewErr != nil:
		return min(l.ttl/10, refusedRenewalGap)
	}
	return min(l.granted-l.ttl*2/3-l.client.now(), l.ttl/3)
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
		l.renewedLocked(op.sent, answer.Renew)
	}
}

// renewedLocked takes in the renewal of a claim's own lease.
func (l *lease) renewedLocked(sent instant, r *api.Renewal) {
	l.learnLocked(sent, r)
	l.extendLocked(sent, r.LeaseMs)
}

// learnLocked takes the TTL and the maximum hold from a renewal.
func (l *lease) learnLocked(sent instant, r *api.Renewal) {
	if cl := l.claims[l.id]; cl != nil {
		cl.seq = max(cl.seq, r.Seq)
	}
	if r.TTLMs == 0 && r.LeaseMs < l.ttl.Milliseconds()-1 {
		// An older node reports neither. Only a maximum hold makes it give less than the TTL.
		l.reachMaxHoldLocked(sent, r.LeaseMs)
	}
	if r.Seq >= l.ttlSeq { // a reply can be overtaken by that to a change
		l.ttlSeq = r.Seq
		l.learnTermsLocked(sent, r.LeaseMs, r.TTLMs, r.MaxHoldLeftMs)
	}
}

// learnTermsLocked takes in the fields that a grant and a renewal share.
func (l *lease) learnTermsLocked(sent instant, leaseMs, ttlMs int64, maxHoldLeftMs *int64) {
	ttl := l.ttl
	if ttlMs != 0 {
		ttl, l.ttlUnknown = millis.Duration(ttlMs), false
	} else if l.ttlUnknown {
		// A lease is the TTL at most, plus time that has passed since the send.
		ttl = max(ttl, sent+millis.Duration(leaseMs)-l.client.now())
	}
	if ttl != l.ttl {
		l.ttl = ttl
		l.announceLocked()
	}
	if maxHoldLeftMs != nil && leaseMs >= *maxHoldLeftMs {
		l.reachMaxHoldLocked(sent, leaseMs)
	}
}

func (l *lease) reachMaxHoldLocked(sent instant, leaseMs int64) {
	if !l.atMaxHold {
		l.atMaxHold, l.lastSpan = true, max(sent+millis.Duration(leaseMs)-l.client.now(), 0)
	}
}

// spanLocked is the TTL, or the last lease if a maximum hold makes that shorter.
func (l *lease) spanLocked() time.Duration {
	if l.atMaxHold {
		return min(l.ttl, l.lastSpan)
	}
	return l.ttl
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
