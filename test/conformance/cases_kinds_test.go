package conformance

import (
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
)

func (s *scene) Exclusive() {
	c := s.connect(request{})
	first := c.lock(request{Label: "first"}, s.a)
	s.wantHolder(s.a, first)
	if label := s.await(s.a, 1, 0).Holders[0].Label; label != "first" {
		s.Errorf("the holder's label is %q", label)
	}
	c.try(request{}, s.a).fails("busy")
	c.begin(request{WaitMs: new(int64(100))}, s.a).fails("busy")
	c.try(request{}, strings.Repeat("x", api.MaxNameBytes+1)).fails("invalid")

	second := c.begin(request{}, s.a)
	s.await(s.a, 1, 1)
	first.unlock()
	first.wantNotHeld()
	if second.granted().token <= first.token {
		s.Errorf("token %d follows %d", second.token, first.token)
	}
	second.unlock()
	c.try(request{}, s.a).granted().unlock()
	s.await(s.a, 0, 0)
}

func (s *scene) Shared() {
	c := s.connect(request{})
	readers := []*handle{c.lock(request{Shared: true}, s.a), c.lock(request{Shared: true}, s.a)}
	writer := c.begin(request{}, s.a)
	s.await(s.a, 2, 1)
	c.try(request{Shared: true}, s.a).fails("busy")
	for _, reader := range readers {
		reader.unlock()
	}
	s.wantHolder(s.a, writer.granted())
}

func (s *scene) Semaphore() {
	c := s.connect(request{})
	permits := func(n int) request { return request{Shared: true, Limit: 5, Permits: n} }
	three := c.lock(permits(3), s.a)
	c.lock(permits(0), s.a)
	c.try(permits(2), s.a).fails("busy")
	c.try(permits(6), s.a).fails("invalid")
	four := c.begin(permits(4), s.a)
	s.await(s.a, 2, 1)
	three.unlock()
	four.granted()
	c.try(permits(1), s.a).fails("busy")
}

func (s *scene) SeveralLocks() {
	c := s.connect(request{})
	rival := s.rival(s.b)
	both := c.begin(request{}, s.a, s.b)
	s.await(s.a, 0, 1)
	s.release(rival)
	both.granted()
	s.wantHolder(s.a, both)
	s.wantHolder(s.b, both)
	both.unlock()
	s.await(s.b, 0, 0)
}

func (s *scene) Priority() {
	c := s.connect(request{})
	rival := s.rival(s.a)
	low := c.begin(request{}, s.a)
	s.await(s.a, 1, 1)
	high := c.begin(request{Priority: 5}, s.a)
	s.await(s.a, 1, 2)
	s.release(rival)
	high.granted().unlock()
	low.granted()
}

func (s *scene) ReentryAndDeadlock() {
	c := s.connect(request{})
	one, two := request{Owner: "one"}, request{Owner: "two"}
	outer := c.lock(one, s.a)
	inner := c.lock(one, s.a)
	if inner.token != outer.token {
		s.Errorf("re-entry gave token %d inside %d", inner.token, outer.token)
	}
	inner.unlock()
	s.wantHolder(s.a, outer)

	other := c.lock(two, s.b)
	blocked := c.begin(two, s.a)
	s.await(s.a, 1, 1)
	c.begin(one, s.b).fails("deadlock")
	outer.unlock()
	blocked.granted().unlock()
	other.unlock()
}

func (s *scene) MinimumHold() {
	c := s.connect(request{})
	c.lock(request{MinHoldMs: longTTL.Milliseconds()}, s.a).unlock()
	c.try(request{}, s.a).fails("busy")
}

func (s *scene) MaximumHold() {
	c := s.connect(request{})
	h := c.lock(request{MaxHoldMs: 4000}, s.a)
	s.rival(s.a)
	h.wantNotHeld()
	h.wantLost("max")
}

// A longer TTL reaches the cluster, and the client then outlives the old one
// with no renewal.
func (s *scene) Extend() {
	c, p := s.connectByProxy(request{})
	h := c.lock(withShortTTL(), s.a)
	c.succeed(request{Op: "extend", Handle: h.id, TTLMs: longTTL.Milliseconds()})
	p.inject((*exchange).hang)
	s.outlastShortTTL()
	s.wantHolder(s.a, h)
	p.heal()
	wantError(s.T, "a TTL below the minimum", c.call(request{Op: "extend", Handle: h.id, TTLMs: 1}), "invalid")
	h.unlock()
}

func (s *scene) Election() {
	c := s.connect(request{})
	observer := s.connect(request{}).begin(request{Op: "observe"}, s.a)
	observer.wantLeader(0, "")
	first := c.lock(request{Op: "campaign", Value: "first:1"}, s.a)
	observer.wantLeader(first.token, "first:1")
	second := c.begin(request{Op: "campaign", Value: "second"}, s.a)
	s.await(s.a, 1, 1)
	first.setValue("first:2")
	observer.wantLeader(first.token, "first:2")
	first.unlock()
	observer.wantLeader(second.granted().token, "second")
	second.unlock()
	observer.wantLeader(0, "")
}

func (s *scene) OneSession() {
	c, p := s.connectByProxy(request{})
	for _, h := range []*handle{c.begin(request{}, s.a), c.begin(request{Shared: true}, s.b), c.begin(request{Owner: "one"}, s.c)} {
		h.granted()
	}
	if session := must.Get(s.node.Session(s.Context(), p.calls("acquire")[0].Session)); session.ClaimCount != 3 {
		s.Errorf("the session has %d of the 3 claims", session.ClaimCount)
	}
}
