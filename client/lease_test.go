package client_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// eachLease runs a test on a claim in the session, and on one with its own lease.
func eachLease(t *testing.T, test func(t *testing.T, s *simulation, opts ...client.Option)) {
	t.Parallel()
	for name, opts := range map[string][]client.Option{"session": nil, "own lease": {client.TTL(shortTTL)}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, s *simulation) { test(t, s, opts...) })
		})
	}
}

func TestRenewsInTheBackground(t *testing.T) {
	eachLease(t, func(t *testing.T, s *simulation, opts ...client.Option) {
		c, name := s.connect(client.Config{TTL: shortTTL}), lockName(t)
		lock := mustLock(t, c, name, opts...)
		outlive(t, lock, time.Now().Add(shortTTL))
		_, err := c.Validate(t.Context(), name, lock.Token())
		must.Do(t, err)
	})
}

func TestCutOffHolder(t *testing.T) {
	eachLease(t, func(t *testing.T, s *simulation, opts ...client.Option) {
		wire, name := newWireOn(t, s, s.endpoints[0]), lockName(t)
		holder, rival := s.connect(client.Config{Endpoints: []string{wire.address}, TTL: shortTTL}), s.connect(client.Config{})
		lock := mustLock(t, holder, name, opts...)
		done := lock.Context().Done()
		wire.silent.Store(true)

		next := mustLock(t, rival, name)
		grantedBy := time.Now()
		receive(t, "the timer to end the context", done)
		deadline, _ := lock.Deadline()
		if reason := awaitLoss(t, lock); reason != api.ReasonExpired || !deadline.Before(grantedBy) {
			t.Errorf("lost as %q, %v before the next grant", reason, grantedBy.Sub(deadline))
		}

		// The network's return revives nothing, and the next Lock starts afresh.
		wire.mend()
		must.Do(t, next.Unlock(t.Context()))
		fresh := mustLock(t, holder, name, opts...)
		wantError(t, lock.Unlock(t.Context()), client.ErrLost)
		if _, err := holder.Validate(t.Context(), name, fresh.Token()); err != nil || lock.Context().Err() == nil {
			t.Errorf("the new lock: %v; the old one's context: %v", err, lock.Context().Err())
		}
	})
}

// A reply that is slow to arrive must not make the lease look longer.
func TestLeaseCountsFromSending(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		var arrived atomic.Pointer[time.Time] // the latest request for a lease
		relay := newRelayOn(t, s, s.endpoints[0], func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter)) {
			if len(calls) == 0 {
				pass(w)
				return
			}
			arrived.Store(new(time.Now()))
			reply := httptest.NewRecorder()
			pass(reply)
			time.Sleep(time.Second) // the network's delay, which exceeds the client's margin
			_, _ = reply.Body.WriteTo(w)
		})
		const ttl = 20 * time.Second
		lock := mustLock(t, s.connect(client.Config{Endpoints: []string{relay}}), lockName(t), client.TTL(ttl))
		deadline, _ := lock.Deadline()
		if lease := deadline.Sub(*arrived.Load()); lease > ttl*99/100 {
			t.Errorf("the client counts on %v of a lease of %v", lease, ttl)
		}
	})
}

func TestShortLeaseIsRenewedBeforeUse(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		c, name, id := s.connect(client.Config{}), lockName(t), testcluster.NewID()
		_, err := c.Acquire(t.Context(), name, client.ID(id), client.TTL(2*shortTTL))
		must.Do(t, err)
		testcluster.Eventually(t, "a third of the lease to pass", func(ctx context.Context) error {
			view, err := c.Inspect(ctx, name)
			if err == nil && view.Holders[0].LeaseMs > (2*shortTTL*2/3).Milliseconds() {
				return client.ErrBusy
			}
			return err
		})
		asked := time.Now()
		grant, err := c.Acquire(t.Context(), name, client.ID(id), client.TTL(2*shortTTL))
		must.Do(t, err)
		if grant.LeaseMs < (2*shortTTL).Milliseconds()-1 || grant.LeaseMs > (2*shortTTL+time.Since(asked)).Milliseconds()+1 {
			t.Errorf("got a lease of %d ms", grant.LeaseMs)
		}
	})
}

func TestRevokedHolderIsTold(t *testing.T) {
	eachLease(t, func(t *testing.T, s *simulation, opts ...client.Option) {
		c, name := s.connect(client.Config{TTL: shortTTL}), lockName(t)
		lock, bystander := mustLock(t, c, name, opts...), mustLock(t, c, lockName(t), opts...)
		must.Do(t, c.Revoke(t.Context(), name, lock.Token(), "stuck"))
		if reason := awaitLoss(t, lock); reason != api.ReasonRevoked {
			t.Errorf("lost as %q", reason)
		}
		wantError(t, lock.Unlock(t.Context()), client.ErrLost)
		must.Do(t, bystander.Unlock(t.Context()))
	})
}

func TestUnlockReportsALossNotYetNoticed(t *testing.T) {
	c, name := connect(t, client.Config{}), lockName(t)
	lock := mustLock(t, c, name)
	must.Do(t, c.Revoke(t.Context(), name, lock.Token(), ""))
	if loss := wantError(t, lock.Unlock(t.Context()), client.ErrLost); loss.Reason != api.ReasonRevoked {
		t.Errorf("lost as %q", loss.Reason)
	}
}

func TestMaxHold(t *testing.T) {
	t.Parallel()
	for name, ttl := range map[string]time.Duration{"within one lease": longTTL, "after a renewal": shortTTL} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, s *simulation) {
				hold := shortTTL + 200*time.Millisecond
				lock := mustLock(t, s.connect(client.Config{TTL: ttl}), lockName(t), client.MaxHold(hold))
				latest := time.Now().Add(hold)
				reason := awaitLoss(t, lock)
				if deadline, _ := lock.Deadline(); reason != api.ReasonMaxHold || deadline.After(latest) {
					t.Errorf("lost as %q, %v after the maximum hold", reason, deadline.Sub(latest))
				}
			})
		})
	}
}

func TestLostSession(t *testing.T) {
	label, held, wanted := lockName(t), lockName(t), lockName(t)
	c, other := connect(t, client.Config{Label: label}), connect(t, client.Config{})
	lock, blocker := mustLock(t, c, held), mustLock(t, other, wanted)
	waiter := lockLater(t.Context(), c, wanted)
	awaitCounts(t, other, wanted, 1, 1)

	must.Do(t, testcluster.NewCaller(t, hostPort(endpoints[0]), nil).CloseSession(t.Context(), sessionOf(t, other, label)))
	if reason := awaitLoss(t, lock); reason != api.ReasonSessionEnded {
		t.Errorf("lost as %q", reason)
	}
	awaitCounts(t, other, wanted, 1, 1) // under a new session
	must.Do(t, blocker.Unlock(t.Context()))
	granted(t, waiter)
	awaitCounts(t, other, held, 0, 0)
}

func TestOrphanIsReleased(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		label, name := lockName(t), lockName(t)
		c := s.connect(client.Config{Label: label, TTL: shortTTL})
		kept := mustLock(t, c, lockName(t))
		_, err := s.caller().Acquire(t.Context(), api.AcquireRequest{Lock: name, Session: sessionOf(t, c, label)})
		must.Do(t, err)
		awaitCounts(t, c, name, 0, 0)
		must.Do(t, kept.Unlock(t.Context())) // so the session did not just end
	})
}

func TestCancelAtTheGrant(t *testing.T) {
	direct := connect(t, client.Config{})
	for kind, opts := range map[string][]client.Option{"session": nil, "own lease": {client.TTL(longTTL)}} {
		t.Run(kind+"/as the grant commits", func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancel(t.Context())
			relay := newRelay(t, endpoints[0], func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter)) {
				if acquires(calls) {
					defer cancel()
					loseReply(pass)
				}
				pass(w)
			})
			name := lockName(t)
			_, err := connect(t, client.Config{Endpoints: []string{relay}}).Lock(ctx, name, opts...)
			wantError(t, err, context.Canceled)
			awaitCounts(t, direct, name, 0, 0)
		})
		t.Run(kind+"/the release overtakes", func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancel(t.Context())
			late, released := make(chan api.AcquireRequest, 100), make(chan bool, 100)
			relay := newRelay(t, endpoints[0], func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter)) {
				if acquires(calls) {
					late <- *calls[0].Acquire
					cancel()
					panic(http.ErrAbortHandler)
				}
				reply := httptest.NewRecorder()
				pass(reply)
				if releases(calls) && reply.Code == http.StatusOK {
					released <- true
				}
				_, _ = reply.Body.WriteTo(w)
			})
			_, err := connect(t, client.Config{Endpoints: []string{relay}}).Lock(ctx, lockName(t), opts...)
			wantError(t, err, context.Canceled)
			receive(t, "the release", released)
			_, err = testcluster.NewCaller(t, hostPort(endpoints[0]), nil).Acquire(t.Context(), <-late)
			if testcluster.Code(err) != api.CodeEnded {
				t.Errorf("the late acquire got %v", err)
			}
		})
		t.Run(kind+"/racing", func(t *testing.T) {
			t.Parallel()
			name := lockName(t)
			for i := range 60 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*i)*2*time.Microsecond)
				if lock, err := direct.Lock(ctx, name, opts...); err == nil {
					must.Do(t, lock.Unlock(ctx))
				} else {
					wantError(t, err, context.DeadlineExceeded)
				}
				cancel()
			}
			awaitCounts(t, direct, name, 0, 0)
		})
	}
}

// The cluster refuses an owner's second wait, so the first must be gone.
func TestOwnerWaitsAgainAfterACancel(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		releasing := make(chan bool, 100)
		relay := newRelayOn(t, s, s.endpoints[0], func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter)) {
			if releases(calls) {
				releasing <- true
				time.Sleep(200 * time.Millisecond) // time for an acquire to overtake it
			}
			pass(w)
		})
		c, a, b := s.connect(client.Config{Endpoints: []string{relay}}), lockName(t), lockName(t)
		mustLock(t, c, a, client.Also(b))
		ctx, cancel := context.WithCancel(t.Context())
		first := lockLater(ctx, c, a, client.Owner("me"))
		awaitCounts(t, c, a, 1, 1)
		cancel()
		wantError(t, receive(t, "the wait to end", first).err, context.Canceled)
		receive(t, "the release to set out", releasing)
		_, err := c.Lock(t.Context(), b, client.Owner("me"), client.MaxWait(time.Second))
		wantError(t, err, client.ErrBusy)
	})
}

// If the cluster says that a lease ran out before the client's clock does, that
// clock was wrong, and the work was unprotected.
func TestUnlockBelievesTheCluster(t *testing.T) {
	relay := newRelay(t, endpoints[0], func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter)) {
		if releases(calls) {
			_, _ = io.WriteString(w, `{"index":0,"error":{"code":"ended","reason":"expired","message":"expired"}}`)
		} else {
			pass(w)
		}
	})
	lock := mustLock(t, connect(t, client.Config{Endpoints: []string{relay}}), lockName(t))
	wantError(t, lock.Unlock(t.Context()), client.ErrLost)
}
