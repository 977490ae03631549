package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func wantValue(t *testing.T, c *client.Client, name, want string) {
	t.Helper()
	if got := must.Get(c.Leader(t.Context(), name)).Value; got != want {
		t.Errorf("the value is %q, want %q", got, want)
	}
}

func TestExtend(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		wire, direct := newWireOn(t, s, s.endpoints[0]), s.connect(client.Config{})
		c := s.connect(client.Config{Endpoints: []string{wire.address}})
		lock := mustLock(t, c, "a", client.TTL(shortTTL))
		_, moved := lock.Deadline()
		must.Do(t, lock.Extend(t.Context(), 20*time.Second))
		receive(t, "the deadline to move", moved)
		wire.silent.Store(true)
		time.Sleep(2 * shortTTL)
		must.Do(t, lock.Context().Err())
		wire.mend()

		told, _ := lock.Deadline()
		must.Do(t, lock.Extend(t.Context(), time.Second))
		if deadline, _ := lock.Deadline(); deadline.Before(told) || lock.TTL() != time.Second {
			t.Errorf("the deadline moved by %v, and the TTL is %v", deadline.Sub(told), lock.TTL())
		}
		outlive(t, lock, told.Add(5*time.Second))
		if view := must.Get(direct.Claim(t.Context(), lock.ID())); view.TTLMs != 1000 || view.LeaseMs > 1000 || view.Token != lock.Token() {
			t.Errorf("got %+v", view)
		}

		for _, ttl := range []time.Duration{0, -time.Second, 8 * 24 * time.Hour} {
			wantText(t, lock.Extend(t.Context(), ttl), "ttl_ms")
		}
		wantError(t, mustLock(t, c, "in the session").Extend(t.Context(), time.Minute), client.ErrInvalid)
		must.Do(t, lock.Unlock(t.Context()))
		wantError(t, lock.Extend(t.Context(), time.Minute), client.ErrUnlocked)
	})
}

func TestHolderFollowsATTLThatAnotherProcessSets(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		lock, other := mustLock(t, s.connect(client.Config{}), "a", client.TTL(9*time.Second)), s.connect(client.Config{})
		renewal, err := other.Update(t.Context(), lock.ID(), client.TTL(time.Second), client.Value("theirs"))
		if err != nil || renewal.TTLMs != 1000 {
			t.Fatalf("got %+v, %v", renewal, err)
		}
		outlive(t, lock, time.Now().Add(15*time.Second))
		if lock.TTL() != time.Second {
			t.Errorf("the TTL is %v", lock.TTL())
		}
		wantValue(t, other, "a", "theirs")
		_, err = other.Update(t.Context(), lock.ID(), client.Priority(1))
		wantError(t, err, client.ErrInvalid)
	})
}

func TestSetValue(t *testing.T) {
	eachLease(t, func(t *testing.T, s *simulation, opts ...client.Option) {
		c, other := s.connect(client.Config{}), s.connect(client.Config{})
		lock := mustLock(t, c, "a", append(opts, client.Value("first"))...)
		// The holder does not know of the other's changes, and so of their numbers.
		for changes, value := range []string{"second", "third", ""} {
			for range changes {
				must.Get(other.Update(t.Context(), lock.ID(), client.Value("the other's")))
			}
			must.Do(t, lock.SetValue(t.Context(), value))
			wantValue(t, other, "a", value)
		}
		var all errgroup.Group
		for range 10 {
			all.Go(func() error { return lock.SetValue(t.Context(), "at once") })
		}
		must.Do(t, all.Wait())
		wantText(t, lock.SetValue(t.Context(), strings.Repeat("x", api.MaxValueBytes+1)), "value")
		wantValue(t, other, "a", "at once")

		must.Do(t, other.Revoke(t.Context(), "a", lock.Token(), ""))
		wantError(t, lock.SetValue(t.Context(), "too late"), client.ErrLost)
		wantError(t, context.Cause(lock.Context()), client.ErrLost)
	})
}

func TestRetriedChangeBringsNothingBack(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		other := s.connect(client.Config{})
		var overtaken atomic.Bool
		relay := newRelayOn(t, s, s.endpoints[0], func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter)) {
			if len(calls) > 0 && calls[0].Change != nil && overtaken.CompareAndSwap(false, true) {
				defer func() { must.Get(other.Update(t.Context(), calls[0].Change.ID, client.Value("newer"))) }()
				loseReply(pass)
			}
			pass(w)
		})
		lock := mustLock(t, s.connect(client.Config{Endpoints: []string{relay}}), "a")
		if code := wantError(t, lock.SetValue(t.Context(), "older"), client.ErrUnavailable).Code; code != api.CodeOutcomeUnknown {
			t.Errorf("got %s", code)
		}
		wantValue(t, other, "a", "newer")
	})
}

func TestObserversSeeALeadersNewValue(t *testing.T) {
	c, name := connect(t, client.Config{}), lockName(t)
	term := must.Get(c.Campaign(t.Context(), name, "starting"))
	leaders := follow(t, func(ctx context.Context) iter.Seq2[api.Holder, error] { return c.Observe(ctx, name) })
	for _, values := range [][2]string{{"starting", "a:80"}, {"a:80", "draining"}} {
		if got := receive(t, "the value", leaders); got.Value != values[0] || got.Token != term.Token() {
			t.Fatalf("got %+v, want %q", got, values[0])
		}
		must.Do(t, term.SetValue(t.Context(), values[1]))
	}
}

func TestPermitsAndPosition(t *testing.T) {
	c, name, id := connect(t, client.Config{}), lockName(t), testcluster.NewID()
	first := mustLock(t, c, name, client.Limit(5), client.Permits(3))
	large := lockLater(t.Context(), c, name, client.Limit(5), client.Permits(4), client.ID(id))
	awaitCounts(t, c, name, 1, 1)
	_, err := c.TryLock(t.Context(), name, client.Limit(5))
	wantError(t, err, client.ErrBusy) // it would fit, but may not overtake
	if view := must.Get(c.Claim(t.Context(), id)); view.State != api.ClaimWaiting || view.Position != 1 || view.Lock != name {
		t.Errorf("got %+v", view)
	}
	must.Do(t, first.Unlock(t.Context()))
	must.Do(t, granted(t, large).Unlock(t.Context()))
	_, err = c.Claim(t.Context(), id)
	wantError(t, err, client.ErrLost)
}

func TestRepeatedIDKeepsItsOwnTerms(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		c := s.connect(client.Config{TTL: 10 * time.Second})
		short, limited := testcluster.NewID(), testcluster.NewID()
		must.Get(c.Acquire(t.Context(), "short", client.ID(short), client.TTL(2*time.Second)))
		grant := must.Get(c.Acquire(t.Context(), "limited", client.ID(limited), client.MaxHold(15*time.Second)))
		if grant.TTLMs != 10_000 || grant.MaxHoldLeftMs == nil || *grant.MaxHoldLeftMs > 15_000 {
			t.Errorf("got %+v", grant)
		}
		// The maximum hold in a repeat does not apply.
		kept := mustLock(t, c, "short", client.ID(short), client.MaxHold(time.Second))
		if reason := awaitLoss(t, must.Get(c.Attach(t.Context(), limited))); reason != api.ReasonMaxHold {
			t.Errorf("lost as %q", reason)
		}
		must.Do(t, kept.Unlock(t.Context()))
	})
}

func TestReleaseByIDEndsTheHandle(t *testing.T) {
	c := connect(t, client.Config{})
	for kind, opts := range map[string][]client.Option{"session": nil, "own lease": {client.TTL(longTTL)}} {
		for how, release := range map[string]func(id string) error{
			"Release":                 func(id string) error { return c.Release(t.Context(), id) },
			"another handle's Unlock": func(id string) error { return must.Get(c.Attach(t.Context(), id)).Unlock(t.Context()) },
		} {
			t.Run(kind+"/"+how, func(t *testing.T) {
				lock, bystander := mustLock(t, c, lockName(t), opts...), mustLock(t, c, lockName(t), opts...)
				must.Do(t, release(lock.ID()))
				if reason := wantError(t, context.Cause(lock.Context()), client.ErrLost).Reason; reason != api.ReasonReleased {
					t.Errorf("lost as %q", reason)
				}
				wantError(t, lock.Unlock(t.Context()), client.ErrLost)
				must.Do(t, bystander.Unlock(t.Context()))
			})
		}
	}
}

func TestRevisionOutOfRangeFailsAlone(t *testing.T) {
	c := connect(t, client.Config{})
	var all errgroup.Group
	for range 20 {
		all.Go(func() error {
			return c.Do(t.Context(), lockName(t), func(context.Context, uint64) error { return nil })
		})
		for _, err := range c.Events(t.Context(), "", math.MaxUint64) {
			wantError(t, err, client.ErrInvalid)
		}
	}
	must.Do(t, all.Wait())
}

// A holder's changes fail, and the last is delivered only after another process's.
func TestDelayedChangeBringsNothingBack(t *testing.T) {
	eachLease(t, func(t *testing.T, s *simulation, opts ...client.Option) {
		var delayed atomic.Pointer[api.Call]
		var deliver atomic.Bool
		relay := newProxy(t, s, s.endpoints[0], func(w http.ResponseWriter, r *http.Request, node http.Handler) {
			switch calls := callsOf(r); {
			case len(calls) == 0:
			case calls[0].Change != nil && *calls[0].Change.Value == "older":
				delayed.Store(&calls[0])
				panic(http.ErrAbortHandler)
			case calls[0].Lock != nil && deliver.CompareAndSwap(true, false):
				body := must.Get(json.Marshal(api.Batch{Calls: []api.Call{*delayed.Load()}}))
				late := r.Clone(r.Context())
				late.Body, late.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
				node.ServeHTTP(httptest.NewRecorder(), late)
			}
			node.ServeHTTP(w, r)
		})
		c := s.connect(client.Config{Endpoints: []string{relay}})
		lock := mustLock(t, c, "a", opts...)
		must.Do(t, lock.SetValue(t.Context(), "first"))
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			wantError(t, lock.SetValue(ctx, "older"), client.ErrUnavailable)
			cancel()
		}
		must.Get(s.connect(client.Config{}).Update(t.Context(), lock.ID(), client.Value("newer")))
		deliver.Store(true)
		wantValue(t, c, "a", "newer")
		if deliver.Load() {
			t.Error("the delayed change was not delivered")
		}
		must.Do(t, lock.SetValue(t.Context(), "newest"))
		wantValue(t, c, "a", "newest")
	})
}
