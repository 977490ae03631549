package conformance

import (
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
)

// lateBy is more than any client takes off a lease of lateTTL, and less than
// the third of it after which a client renews.
const (
	lateTTL = 9 * time.Second
	lateBy  = 2500 * time.Millisecond
)

// bothLeases takes one lock on the client's session, and one with its own lease.
func (s *scene) bothLeases(c *remote) (inSession, own *handle) {
	s.Helper()
	return c.lock(request{}, s.a), c.lock(withShortTTL(), s.b)
}

func (s *scene) CutOffHolder() {
	c, p := s.connectByProxy(withShortTTL())
	inSession, own := s.bothLeases(c)
	p.inject((*exchange).hang)
	s.rival(s.a)
	inSession.wantNotHeld()
	s.rival(s.b)
	own.wantNotHeld()
	s.until("both losses to be signalled", func() bool { return len(s.driver.inbox(inSession.id)) > 0 && len(s.driver.inbox(own.id)) > 0 })
	p.heal()
	inSession.wantLost()
	own.wantLost()
}

// The question is waiting in the driver's input when the process wakes, so it
// is asked before any timer has run.
func (s *scene) PausedHolder() {
	s.driver = startDriver(s.T, s.command)
	c := s.connect(withShortTTL())
	h := c.lock(request{}, s.a)
	must.Do(s, s.driver.process.Signal(syscall.SIGSTOP))
	resume := func() { must.Do(s, s.driver.process.Signal(syscall.SIGCONT)) }
	defer resume()
	s.rival(s.a)
	answer := c.send(request{Op: "held", Handle: h.id})
	resume()
	if s.driver.await(s.T, "the reply to held", answer).Held {
		s.Fatal("a holder that woke after the next grant believes in its lock")
	}
	h.wantLost()
}

// delayReplies holds back the replies to some calls until lateBy after the first
// of them, and cuts the client off from everything else from then on.
func (p *proxy) delayReplies(match func(*exchange) bool) {
	var began atomic.Bool
	due := make(chan struct{})
	p.inject(func(x *exchange) {
		select {
		case <-due:
			x.hang()
		default:
		}
		switch {
		case match(x) && !began.Swap(true):
			reply := x.fetch()
			time.AfterFunc(lateBy, func() { close(due) })
			x.hangUntil(due)
			x.deliver(reply)
		case began.Load():
			x.hang()
		default:
			x.pass()
		}
	})
}

// overlapsAfterLateGrant reports whether a client whose grant came late still
// believes in its lock once a rival has it.
func (s *scene) overlapsAfterLateGrant() bool {
	c, p := s.connectByProxy(request{TimeoutMs: lateTTL.Milliseconds()})
	p.delayReplies(having("acquire"))
	h := c.begin(request{TTLMs: lateTTL.Milliseconds()}, s.a)
	s.await(s.a, 1, 0)
	s.rival(s.a)
	// A client that sees how little of the lease is left renews first, and so never
	// hands the lock over. One that counts from the reply sees a whole lease.
	return len(h.outcome) > 0 && h.result().Error == "" && h.do("held").Held
}

func (s *scene) LateGrant() {
	if s.overlapsAfterLateGrant() {
		s.Fatal("two holders: the client counts its lease from the reply")
	}
}

func (s *scene) LateRenewal() {
	c, p := s.connectByProxy(request{TTLMs: lateTTL.Milliseconds()})
	h := c.lock(request{}, s.a)
	p.delayReplies((*exchange).renews)
	s.rival(s.a)
	h.wantNotHeld()
}

// The cluster takes each renewal, and the client hears of none until too late.
func (s *scene) LossIsFinal() {
	c, p := s.connectByProxy(withShortTTL())
	h := c.lock(request{}, s.a)
	lost := make(chan struct{})
	p.injectIf((*exchange).renews, func(x *exchange) {
		reply := x.fetch()
		x.hangUntil(lost)
		x.deliver(reply)
	})
	s.until("the signal of the loss", func() bool { return len(s.driver.inbox(h.id)) > 0 })
	close(lost)
	c.lock(request{}, s.b).unlock()
	h.wantLost()
	s.await(s.a, 0, 0)
}

func (s *scene) StaleGrant() {
	c, p := s.connectByProxy(request{})
	due := make(chan struct{})
	startTimer := sync.OnceFunc(func() { time.AfterFunc(lateTTL*4/10, func() { close(due) }) })
	p.injectIf(having("acquire"), func(x *exchange) {
		reply := x.fetch()
		startTimer()
		x.hangUntil(due)
		x.deliver(reply)
	})
	h := c.lock(request{TTLMs: lateTTL.Milliseconds()}, s.a)
	if len(p.calls("renew")) == 0 {
		s.Fatal("the client handed over a grant with under two thirds of its lease left")
	}
	s.wantHolder(s.a, h)
}

func (s *scene) RenewalsPassStuckCalls() {
	c, p := s.connectByProxy(withShortTTL())
	inSession, own := s.bothLeases(c)
	p.injectIf(having("acquire"), (*exchange).hang)
	for range 40 {
		c.begin(request{}, s.c)
	}
	s.outlastShortTTL()
	s.wantHolder(s.a, inSession)
	s.wantHolder(s.b, own)
}

func (s *scene) RefusedRenewals() {
	c, p := s.connectByProxy(withShortTTL())
	h := c.lock(request{}, s.a)
	refuse := func(x *exchange) { x.refuse(http.StatusUnauthorized, api.CodeUnauthenticated, "the key was removed") }
	var refused atomic.Int32
	p.injectIf(func(x *exchange) bool { return x.renews() && refused.Add(1) <= 2 }, refuse)
	s.outlastShortTTL()
	s.wantHolder(s.a, h)

	p.injectIf((*exchange).renews, refuse)
	h.wantLost("the key was removed")
}
