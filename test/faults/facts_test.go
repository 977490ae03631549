package faults

import (
	"path"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
)

// facts sums up a history's calls by claim and by session. Nothing in it comes
// from the cluster's own events, except each claim's fate.
type facts struct {
	claims   map[string]*claim
	sessions map[string]*session
	// revokeSent is when a revoke of each token was first sent.
	revokeSent map[uint64]time.Duration
}

// claim is what callers asked and were told about one id. The workloads use
// the id as the label, which is how events and views are tied to it.
type claim struct {
	*api.AcquireRequest
	session *session // nil if it has a lease of its own
	// isKey marks a Redis key, from one attempt to create it until its end. refused
	// says that the attempt found the lock taken.
	isKey, refused bool

	sent        time.Duration // of the first attempt
	waitEnds    time.Duration // the earliest that any attempt asked for
	releaseSent time.Duration
	heard       time.Duration // when a grant was first received
	told        uint64        // the token of that grant
	ownLease    time.Duration // the latest end of lease that an answer gave

	// valuesSent is when each change of value was first sent, earliest first. Each
	// attempt at an unnumbered change is a change of its own.
	valuesSent     []time.Duration
	numberedValues map[string]bool

	fate
}

type session struct {
	claimsIn  map[string][]*claim // by cell
	safeUntil time.Duration
	closeSent time.Duration
}

// cellOf returns the folder of a lock's name. No claim spans two cells, so each
// can be checked alone.
func cellOf(lock string) string { return path.Dir(lock) }

func (c *claim) cell() string { return cellOf(c.Names()[0]) }

func (c *claim) shared() bool { return c.Mode == api.Shared }

func (c *claim) on(lock string) bool { return c.Lock == lock || slices.Contains(c.Locks, lock) }

func (c *claim) limit() int64 {
	if c.Limit == nil {
		return 0
	}
	return *c.Limit
}

func (c *claim) permits() int64 {
	if c.Permits == nil {
		return 1
	}
	return *c.Permits
}

// hasPermits reports whether a view or an event shows c's permits, which it leaves
// out if they are 1.
func (c *claim) hasPermits(shown int64) bool { return shown != 1 && max(shown, 1) == c.permits() }

func (c *claim) sameOwner(other *claim) bool {
	return c.Owner != "" && c.Owner == other.Owner && c.Session == other.Session
}

// safeUntil is the end of promise 3 for a claim that nobody ends.
func (c *claim) safeUntil() time.Duration {
	if c.session != nil {
		return c.session.safeUntil
	}
	return c.ownLease
}

func (s *session) mayEndAt() time.Duration { return min(s.safeUntil, s.closeSent) }

func (f *facts) session(id string) *session {
	if f.sessions[id] == nil {
		f.sessions[id] = &session{claimsIn: map[string][]*claim{}, closeSent: never}
	}
	return f.sessions[id]
}

func (f *facts) mayBeRevokedAt(token uint64) time.Duration {
	if at, ok := f.revokeSent[token]; ok {
		return at
	}
	return never
}

// claimOf returns the claim that a call names, or nil.
func (f *facts) claimOf(call *api.Call) *claim {
	switch {
	case call.Acquire != nil:
		return f.claims[call.Acquire.ID]
	case call.Renew != nil:
		return f.claims[call.Renew.ID]
	case call.Change != nil:
		return f.claims[call.Change.ID]
	case call.Claim != nil:
		return f.claims[call.Claim.ID]
	case call.Release != nil:
		return f.claims[call.Release.ID]
	}
	return nil
}

// sessionOf returns the session that a call opens, renews or closes, or nil.
func (f *facts) sessionOf(call *api.Call) *session {
	switch {
	case call.OpenSession != nil:
		return f.session(call.OpenSession.ID)
	case call.RenewSession != nil:
		return f.session(call.RenewSession.ID)
	case call.CloseSession != nil:
		return f.session(call.CloseSession.ID)
	}
	return nil
}

func gather(ops []*op) *facts {
	f := &facts{claims: map[string]*claim{}, sessions: map[string]*session{}, revokeSent: map[uint64]time.Duration{}}
	// A release can overtake its acquire, so claims are collected first.
	for _, o := range ops {
		if o.Call.Acquire != nil {
			f.noteAcquire(o)
		}
	}
	for _, o := range ops {
		c, s := f.claimOf(&o.Call), f.sessionOf(&o.Call)
		if o.Call.Change != nil && c != nil {
			c.noteChange(o)
		}
		switch {
		case o.Call.Release != nil && c != nil:
			c.releaseSent = min(c.releaseSent, o.Sent)
		case o.Call.CloseSession != nil:
			s.closeSent = min(s.closeSent, o.Sent)
		case o.Call.Revoke != nil:
			f.revokeSent[o.Call.Revoke.Token] = min(f.mayBeRevokedAt(o.Call.Revoke.Token), o.Sent)
		case o.Answer != nil:
			noteLease(o, c, s)
		}
	}
	return f
}

func (f *facts) noteAcquire(o *op) {
	request := o.Call.Acquire
	c := f.claims[request.ID]
	if c == nil {
		c = &claim{AcquireRequest: request, sent: never, waitEnds: never, releaseSent: never, heard: never, numberedValues: map[string]bool{}, fate: noFate()}
		f.claims[request.ID] = c
		if request.Session != "" {
			c.session = f.session(request.Session)
			c.session.claimsIn[c.cell()] = append(c.session.claimsIn[c.cell()], c)
		}
	}
	c.isKey, c.refused = o.Redis, o.Redis && o.Answer != nil && o.refusal() != ""
	c.sent, c.waitEnds = min(c.sent, o.Sent), min(c.waitEnds, o.Sent+millis(request.WaitMs))
	if o.Answer != nil && o.Answer.Acquire != nil && o.Received < c.heard {
		c.heard, c.told = o.Received, o.Answer.Acquire.Token
	}
}

func (c *claim) noteChange(o *op) {
	change := o.Call.Change
	numbered := compact(change)
	if change.Value == nil || c.numberedValues[numbered] {
		return
	}
	c.valuesSent = append(c.valuesSent, o.Sent)
	slices.Sort(c.valuesSent)
	c.numberedValues[numbered] = change.Seq != nil
}

// leaseIn returns the lease that an answer gives, if it gives one.
func leaseIn(a *api.Answer) (time.Duration, bool) {
	switch {
	case a == nil:
	case a.Acquire != nil:
		return millis(a.Acquire.LeaseMs), true
	case a.Renew != nil:
		return millis(a.Renew.LeaseMs), true
	case a.Claim != nil:
		return millis(a.Claim.LeaseMs), a.Claim.State == api.ClaimHolding
	case a.OpenSession != nil:
		return millis(a.OpenSession.LeaseMs), true
	case a.RenewSession != nil:
		return millis(a.RenewSession.LeaseMs), true
	}
	return 0, false
}

// noteLease takes no margin for drift: every process here reads one clock.
func noteLease(o *op, c *claim, s *session) {
	lease, ok := leaseIn(o.Answer)
	if !ok {
		return
	}
	end := o.Sent + lease
	if c != nil {
		c.ownLease, s = max(c.ownLease, end), c.session
	}
	if s != nil {
		s.safeUntil = max(s.safeUntil, end)
	}
}
