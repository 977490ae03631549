package conformance

import (
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
)

func (s *scene) Revoke() {
	c := s.connect(withShortTTL())
	inSession, own := s.bothLeases(c)
	bystander := c.lock(request{}, s.c)
	must.Do(s, s.node.Revoke(s.Context(), api.RevokeRequest{Lock: s.a, Token: inSession.token}))
	must.Do(s, s.node.Revoke(s.Context(), api.RevokeRequest{Lock: s.b, Token: own.token}))
	inSession.wantLost()
	own.wantLost("revoked")
	s.wantHolder(s.c, bystander)
}

func (s *scene) ExpiredSession() {
	c, p := s.connectByProxy(withShortTTL())
	rival := s.rival(s.b)
	holder, waiter := c.lock(request{}, s.a), c.begin(request{}, s.b)
	s.await(s.b, 1, 1)
	expired := p.calls("acquire")[0].Session
	p.injectIf(having("renew_session"), (*exchange).hang)
	s.await(s.a, 0, 0)
	p.heal()
	holder.wantLost()

	s.release(rival)
	s.wantHolder(s.b, waiter.granted())
	if acquires := p.calls("acquire"); acquires[len(acquires)-1].Session == expired {
		s.Error("the client went on with its expired session")
	}
}

// An acquire that arrives long after its caller gave up makes such a claim.
func (s *scene) Orphan() {
	c, p := s.connectByProxy(withShortTTL())
	h := c.lock(request{}, s.a)
	must.Get(s.node.Acquire(s.Context(), api.AcquireRequest{Lock: s.b, Session: p.calls("acquire")[0].Session}))
	s.await(s.b, 0, 0)
	s.wantHolder(s.a, h)
}

// The leases are long, so only a release can free the locks. The first
// releases are refused, so the client must go on trying.
func (s *scene) CancelAtTheGrant() {
	c, p := s.connectByProxy(request{})
	for lock, r := range map[string]request{s.a: {}, s.b: {TTLMs: longTTL.Milliseconds()}} {
		var releases atomic.Int32
		p.inject(func(x *exchange) {
			switch {
			case x.has("acquire"):
				x.fetch()
				x.hang()
			case x.has("release") && releases.Add(1) <= 2:
				x.refuse(http.StatusServiceUnavailable, api.CodeUnavailable, "no quorum")
			default:
				x.pass()
			}
		})
		h := c.begin(r, lock)
		s.await(lock, 1, 0)
		h.do("cancel")
		h.fails("cancelled")
		s.await(lock, 0, 0)
	}
}

// An acquire that passed the release could re-enter the abandoned claim's
// grant, or be refused as a deadlock with it.
func (s *scene) CancelAWait() {
	c, p := s.connectByProxy(request{})
	s.rival(s.a)
	owner := request{Owner: "one"}
	waiter := c.begin(owner, s.a)
	s.await(s.a, 1, 1)
	confirm := make(chan struct{})
	p.injectIf(having("release"), func(x *exchange) {
		x.hangUntil(confirm)
		x.pass()
	})
	waiter.do("cancel")
	s.until("a release", func() bool { return len(p.calls("release")) > 0 })
	next := c.begin(owner, s.b)
	s.pass(500 * time.Millisecond)
	if slices.ContainsFunc(p.calls("acquire"), func(c call) bool { return c.names(s.b) }) {
		s.Error("the owner's next acquire was sent before its release was confirmed")
	}
	close(confirm)
	waiter.fails("cancelled")
	next.granted()
	s.await(s.a, 1, 0)
}

func (c call) names(lock string) bool { return c.Lock == lock || slices.Contains(c.Locks, lock) }

func (s *scene) UnlockEndsTheHandleFirst() {
	c, p := s.connectByProxy(request{})
	h := c.lock(request{}, s.a)
	p.injectIf(having("release"), func(x *exchange) {
		x.fetch()
		x.hang()
	})
	c.send(request{Op: "unlock", Handle: h.id})
	s.rival(s.a)
	h.wantNotHeld()
}

// startDriver checks that the process can exit afterwards.
func (s *scene) Close() {
	s.driver = startDriver(s.T, s.command)
	c := s.connect(request{})
	s.rival(s.c)
	inSession, own, waiter := c.lock(request{}, s.a), c.lock(request{TTLMs: longTTL.Milliseconds()}, s.b), c.begin(request{}, s.c)
	s.await(s.c, 1, 1)
	c.succeed(request{Op: "close"})
	inSession.wantNotHeld()
	own.wantNotHeld()
	waiter.fails("closed")
	s.await(s.a, 0, 0)
	s.await(s.b, 0, 0)
	s.await(s.c, 1, 0)

	cutOff, p := s.connectByProxy(request{})
	h := cutOff.lock(request{}, s.a)
	p.inject((*exchange).hang)
	cutOff.call(request{Op: "close"})
	h.wantNotHeld()
}
