package client_test

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
)

var httpFronts = map[string]httpFront{
	"HTTP1":                   {},
	"HTTP1 under a prefix":    {prefix: "/locks/picket"},
	"HTTP1 buffering":         {buffers: true},
	"HTTP2":                   {http2: true},
	"HTTP2 buffering":         {http2: true, buffers: true},
	"HTTP2 to an older node":  {http2: true, older: true},
	"buffering an older node": {buffers: true, older: true},
}

// eachHTTPFront runs a test behind each kind of HTTP proxy to one node.
func eachHTTPFront(t *testing.T, test func(*testing.T, *simulation, httpFront)) {
	t.Parallel()
	for name, front := range httpFronts {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, s *simulation) { test(t, s, front) })
		})
	}
}

// No time passes in a simulation unless something waits for a timer, so any
// answer that was held behind a wait shows as a delay.
func TestNoAnswerWaitsBehindAWait(t *testing.T) {
	eachHTTPFront(t, func(t *testing.T, s *simulation, front httpFront) {
		balancer := s.httpBalancer(front, s.endpoints...)
		c := s.connect(client.Config{Endpoints: []string{balancer.url + "/"}})
		mustLock(t, c, "never free")
		contend := func(rounds int) {
			var all errgroup.Group
			for range 8 {
				lockLater(t.Context(), c, "never free")
				all.Go(func() (err error) {
					for i := 0; i < rounds && err == nil; i++ {
						err = c.Do(t.Context(), "busy", func(context.Context, uint64) error { return nil })
					}
					return err
				})
			}
			must.Do(t, all.Wait())
		}
		began := time.Now()
		contend(1)
		contend(4)
		if took := time.Since(began); took > time.Second {
			t.Errorf("40 hand-overs took %v", took)
		}
	})
}

func TestWaitsShareRequestsThroughAProxyThatStreams(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		balancer := s.httpBalancer(httpFront{}, s.endpoints...)
		c := s.connect(client.Config{Endpoints: []string{balancer.url}})
		const waiters = 300
		for range waiters + 1 {
			lockLater(t.Context(), c, "a")
		}
		awaitCounts(t, s.connect(client.Config{}), "a", 1, waiters)
		if requests := balancer.batches.Load(); requests > waiters/2 {
			t.Errorf("%d waits took %d requests", waiters, requests)
		}
	})
}

func TestWaitsKeepTheirPlacePastAnIdleTimeout(t *testing.T) {
	eachHTTPFront(t, func(t *testing.T, s *simulation, front httpFront) {
		direct := s.connect(client.Config{})
		holder := mustLock(t, direct, "a")
		var waiters []<-chan outcome
		var patient *httpBalancer
		for _, front.idleTimeout = range []time.Duration{700 * time.Millisecond, 2 * time.Second, 30 * time.Second} {
			patient = s.httpBalancer(front, s.endpoints...)
			c := s.connect(client.Config{Endpoints: []string{patient.url}, Timeout: 5 * time.Second})
			for _, opts := range [][]client.Option{nil, {client.TTL(longTTL)}} {
				waiters = append(waiters, lockLater(t.Context(), c, "a", opts...))
				awaitCounts(t, direct, "a", 1, len(waiters))
			}
		}
		time.Sleep(35 * time.Second)
		for _, waiter := range waiters {
			must.Do(t, holder.Unlock(t.Context()))
			holder = granted(t, waiter)
		}
		for event, err := range direct.Events(t.Context(), "a", 0) {
			if err != nil || event.Type == api.EventLeft {
				t.Errorf("got %+v, %v", event, err)
			}
		}
		// nginx would count each against the node, and stop using it.
		if n := patient.timeouts.Load(); n > 0 {
			t.Errorf("%d requests ran into a timeout of 30 s", n)
		}
	})
}

func TestWatchThroughAProxy(t *testing.T) {
	eachHTTPFront(t, func(t *testing.T, s *simulation, front httpFront) {
		c := s.connect(client.Config{Endpoints: []string{s.httpBalancer(front, s.endpoints...).url}})
		events := follow(t, func(ctx context.Context) iter.Seq2[api.Event, error] { return c.Watch(ctx, "", 0) })
		for range 4 {
			lock := mustLock(t, c, "a")
			must.Do(t, lock.Unlock(t.Context()))
			for _, want := range []api.EventType{api.EventGranted, api.EventEnded} {
				if event := receive(t, "an event", events); event.Type != want || event.Token != lock.Token() {
					t.Fatalf("got %+v, want %s of %d", event, want, lock.Token())
				}
			}
			time.Sleep(12 * time.Second)
		}
	})
}

func TestWrongPathIsNamed(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		for endpoint, want := range map[string]string{
			s.endpoints[0] + "/picket": "correct the endpoint's path",
			strings.TrimSuffix(s.httpBalancer(httpFront{prefix: "/picket"}, s.endpoints...).url, "/picket"): "404 Not Found",
		} {
			_, err := s.connect(client.Config{Endpoints: []string{endpoint}, Timeout: time.Second}).TryLock(t.Context(), "a")
			if wantError(t, err, client.ErrUnavailable); !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v", endpoint, err)
			}
		}
	})
}

// Each node in turn is frozen for longer than a lease, whatever its role.
func TestFrozenNodeBehindOneEndpoint(t *testing.T) {
	t.Parallel()
	behind := func(front httpFront) func(*simulation) string {
		return func(s *simulation) string { return s.httpBalancer(front, s.endpoints...).url }
	}
	wired := func(s *simulation) (addresses []string) { // which hides the members' own addresses
		for _, endpoint := range s.endpoints {
			addresses = append(addresses, s.tcpBalancer(endpoint))
		}
		return addresses
	}
	for name, endpoint := range map[string]func(*simulation) string{
		"HTTP1":          behind(httpFront{}),
		"HTTP2":          behind(httpFront{http2: true, older: true}),
		"TCP":            func(s *simulation) string { return s.tcpBalancer(s.endpoints...) },
		"DNS":            func(s *simulation) string { return s.dnsName(s.endpoints...) },
		"DNS behind NAT": func(s *simulation) string { return s.dnsName(wired(s)...) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, s *simulation) { surviveFrozenNodes(t, s, endpoint(s)) })
		})
	}
}

func surviveFrozenNodes(t *testing.T, s *simulation, endpoint string) {
	const ttl = 10 * time.Second
	cfg, direct := client.Config{Endpoints: []string{endpoint}, TTL: ttl}, s.connect(client.Config{})
	locks := []*client.Lock{mustLock(t, s.connect(cfg), "session"), mustLock(t, s.connect(cfg), "own lease", client.TTL(ttl))}
	for _, node := range s.nodes {
		name := "wanted while " + node.Name() + " is frozen"
		blocker := mustLock(t, direct, name)
		waiter := lockLater(t.Context(), s.connect(cfg), name)
		awaitCounts(t, direct, name, 1, 1)

		thaw := node.freeze()
		until := time.Now().Add(ttl + 2*time.Second)
		must.Do(t, blocker.Unlock(t.Context()))
		locks = append(locks, granted(t, waiter), mustLock(t, s.connect(cfg), "new while "+node.Name()+" is frozen"))
		outlive(t, locks[0], until)
		thaw()
		s.await("the node to catch up", node.Ready)
	}
	for _, lock := range locks {
		must.Do(t, lock.Unlock(t.Context()))
	}
}

func TestLateRenewalIsSentAgainOnAFreshConnection(t *testing.T) {
	eachLease(t, func(t *testing.T, s *simulation, opts ...client.Option) {
		// The proxy passes everything but the renewals on one connection.
		var stuck atomic.Value
		relay := newProxy(t, s, s.endpoints[0], func(w http.ResponseWriter, r *http.Request, node http.Handler) {
			conn := connectionOf(r)
			if slices.ContainsFunc(callsOf(r), func(c api.Call) bool { return c.Renew != nil || c.RenewSession != nil }) {
				if stuck.CompareAndSwap(nil, conn); stuck.Load() == conn {
					<-r.Context().Done()
					return
				}
			}
			node.ServeHTTP(w, r)
		})
		lock := mustLock(t, s.connect(client.Config{Endpoints: []string{relay}, TTL: shortTTL}), "a", opts...)
		outlive(t, lock, time.Now().Add(2*shortTTL))
	})
}

// Every answer takes longer than a renewal's timeout.
func TestLateAnswerStillRenews(t *testing.T) {
	eachLease(t, func(t *testing.T, s *simulation, opts ...client.Option) {
		relay := newRelayOn(t, s, s.endpoints[0], func(w http.ResponseWriter, _ []api.Call, pass func(http.ResponseWriter)) {
			time.Sleep(shortTTL / 5)
			pass(w)
		})
		lock := mustLock(t, s.connect(client.Config{Endpoints: []string{relay}, TTL: shortTTL}), "a", opts...)
		outlive(t, lock, time.Now().Add(3*shortTTL))
	})
}

func TestOneBadCallFailsAlone(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string]struct {
		status int
		body   string
		want   error
	}{
		"a node cannot decode it": {http.StatusBadRequest, `{"error":{"code":"invalid","message":"unknown field"}}`, client.ErrInvalid},
		"too large for a proxy":   {http.StatusRequestEntityTooLarge, "<html>", client.ErrInvalid},
		"a firewall dislikes it":  {http.StatusForbidden, "<html>", client.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, s *simulation) {
				var shared atomic.Bool
				relay := newRelayOn(t, s, s.endpoints[0], func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter)) {
					if !slices.ContainsFunc(calls, func(c api.Call) bool { return c.Acquire != nil && c.Acquire.Lock == "bad" }) {
						pass(w)
						return
					}
					shared.CompareAndSwap(false, len(calls) > 1)
					http.Error(w, refusal.body, refusal.status)
				})
				c := s.connect(client.Config{Endpoints: []string{relay}, Timeout: time.Second})
				for round := 0; !shared.Load(); round++ {
					var all errgroup.Group
					for i := range 20 {
						all.Go(func() error { _, err := c.TryLock(t.Context(), fmt.Sprint(round, "/", i)); return err })
					}
					_, err := c.TryLock(t.Context(), "bad")
					wantError(t, err, refusal.want)
					must.Do(t, all.Wait())
				}
			})
		})
	}
}

func TestEndlessAnswerIsCutOff(t *testing.T) {
	var endless atomic.Bool
	relay := newRelay(t, endpoints[0], func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter)) {
		if len(calls) == 0 || !endless.CompareAndSwap(false, true) {
			pass(w)
			return
		}
		filler, sent := []byte(strings.Repeat("x", 1<<20)), 0
		for _, err := w.Write([]byte(`{"index":0,"x":"`)); err == nil; sent++ {
			if _, err = w.Write(filler); sent == 32 {
				t.Error("the client read 32 MiB of one answer")
				return
			}
		}
	})
	_, err := connect(t, client.Config{Endpoints: []string{relay}}).Validate(t.Context(), lockName(t), 1)
	wantError(t, err, client.ErrStaleToken)
}
