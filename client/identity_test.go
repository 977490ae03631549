package client_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/raft"
)

// warnings collects what a client warns of.
type warnings chan error

func (w warnings) add(err error) { w <- err }

func (w warnings) want(t *testing.T, parts ...string) {
	t.Helper()
	wantText(t, receive(t, "a warning", w), parts...)
}

func wantText(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, which lacks %q", err, part)
		}
	}
}

func (s *simulation) followers() (addresses []string) {
	for _, n := range s.nodes {
		if n.Status().State != "leader" {
			addresses = append(addresses, n.address)
		}
	}
	return addresses
}

func TestStrayEndpointIsNeverUsed(t *testing.T) {
	simulate(t, 3, func(t *testing.T, s *simulation) {
		stray := s.startCluster(1)[0]
		mustLock(t, s.connect(client.Config{}), "a")
		for _, address := range []string{stray.address, s.httpBalancer(httpFront{older: true}, stray.address).url} {
			warned := make(warnings, 10)
			c := s.connect(client.Config{Endpoints: append([]string{address}, s.followers()...), OnWarning: warned.add})
			for range 4 { // long enough to look for a leader again
				_, err := c.TryLock(t.Context(), "a")
				wantError(t, err, client.ErrBusy)
				time.Sleep(4 * time.Second)
			}
			warned.want(t, address, stray.Cluster())
			if len(warned) > 0 {
				t.Errorf("warned again: %v", <-warned)
			}
		}

		// The stray is no substitute when the cluster is down, either.
		c := s.connect(client.Config{Endpoints: append(s.followers(), stray.address), Timeout: 20 * time.Second, OnWarning: func(error) {}})
		must.Get(c.Inspect(t.Context(), "a"))
		for _, n := range s.nodes {
			n.stop()
		}
		_, err := c.TryLock(t.Context(), "a", client.TTL(longTTL))
		wantError(t, err, client.ErrUnavailable)
		if status := stray.Status(); status.Revision > 0 || status.Sessions > 0 {
			t.Errorf("the stray has %+v", status)
		}
	})
}

func TestShortProgramWarnsOfASlowStray(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		stray, warned := s.startCluster(1)[0], make(warnings, 10)
		time.AfterFunc(100*time.Millisecond, stray.freeze())
		c := s.connect(client.Config{Endpoints: []string{stray.address, s.endpoints[0], s.tcpBalancer(s.endpoints...)}, OnWarning: warned.add})
		must.Get(c.Inspect(t.Context(), "a"))
		must.Do(t, c.Close())
		if len(warned) != 1 {
			t.Errorf("%d warnings by the time of Close", len(warned))
		}
	})
}

func TestEndpointsThatDisagreeAreRefused(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		own, stray, silent := s.nodes[0], s.startCluster(1)[0], s.startCluster(1)[0]
		silent.freeze()
		for _, endpoints := range [][]string{{own.address, stray.address}, {stray.address, silent.address, own.address}} {
			c := s.connect(client.Config{Endpoints: endpoints})
			_, err := c.Lock(t.Context(), "a")
			if code := wantError(t, err, client.ErrUnavailable).Code; code != api.CodeUnavailable {
				t.Errorf("got %s, though nothing was sent", code)
			}
			wantText(t, err, own.address+" belongs to "+own.Cluster(), stray.address+" belongs to "+stray.Cluster())

			pinned := s.connect(client.Config{Endpoints: endpoints, Cluster: own.Cluster() + "\n", OnWarning: func(error) {}})
			must.Do(t, mustLock(t, pinned, "a").Unlock(t.Context()))
		}
		_, err := s.connect(client.Config{Endpoints: []string{stray.address}, Cluster: own.Cluster()}).Lock(t.Context(), "a")
		wantError(t, err, client.ErrUnavailable)
		wantText(t, err, "pinned", stray.Cluster())
		if status := stray.Status(); status.Revision > 0 || status.Sessions > 0 {
			t.Errorf("the stray has %+v", status)
		}
	})
}

func TestWrongKeyDoesNotLeadToAStrayWithoutKeys(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		var key atomic.Value
		key.Store("secret")
		endpoints := []string{keyedRelay(s, &key), keyedRelay(s, &key), s.startCluster(1)[0].address}
		_, err := s.connect(client.Config{Endpoints: endpoints, APIKey: "wrong"}).Lock(t.Context(), "a")
		wantError(t, err, client.ErrDenied)
	})
}

// A client that could reach only the stray at first is outvoted later.
func TestMajorityOverturnsAnEarlyAdoption(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		stray, thaw := s.startCluster(1)[0], s.nodes[0].freeze()
		endpoints := []string{s.endpoints[0], s.tcpBalancer(s.endpoints...), stray.address}
		c := s.connect(client.Config{Endpoints: endpoints, OnWarning: func(error) {}})
		lock := mustLock(t, c, "a")
		thaw()
		awaitLoss(t, lock)
		mustLock(t, c, "b")
		awaitCounts(t, s.connect(client.Config{}), "b", 1, 0)
	})
}

// The runbook for a lost majority puts a new cluster at the old addresses.
func TestChangeOfCluster(t *testing.T) {
	t.Parallel()
	for name, older := range map[string]bool{"current nodes": false, "older nodes": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, s *simulation) { changeOfCluster(t, s, httpFront{http2: true, older: older}) })
		})
	}
}

func changeOfCluster(t *testing.T, s *simulation, front httpFront) {
	next, warned := s.startCluster(1)[0], make(warnings, 10)
	var balancers []*httpBalancer
	var endpoints []string
	for i := range 3 {
		balancers = append(balancers, s.httpBalancer(front, s.endpoints...))
		endpoints = append(endpoints, balancers[i].url)
	}
	c := s.connect(client.Config{Endpoints: endpoints, OnWarning: warned.add})
	pinned := s.connect(client.Config{Endpoints: endpoints, Cluster: s.nodes[0].Cluster(), Timeout: 10 * time.Second, OnWarning: func(error) {}})
	locks := []*client.Lock{mustLock(t, c, "a"), mustLock(t, c, "b", client.TTL(longTTL))}
	must.Get(pinned.Inspect(t.Context(), "a"))
	waiter := lockLater(t.Context(), c, "a", client.TTL(longTTL))
	awaitCounts(t, c, "a", 1, 1)
	watched := make(chan error, 1)
	go func() {
		for _, err := range c.Watch(t.Context(), "", 0) {
			if err != nil {
				watched <- err
			}
		}
	}()

	balancers[0].set(next.address)
	time.Sleep(30 * time.Second)
	if err := errors.Join(locks[0].Context().Err(), locks[1].Context().Err()); err != nil {
		t.Fatalf("one endpoint of three ended the locks: %v", err)
	}

	balancers[1].set(next.address)
	s.nodes[0].stop()
	granted(t, waiter) // by the new cluster
	for _, lock := range locks {
		wantError(t, context.Cause(lock.Context()), client.ErrLost)
		wantText(t, context.Cause(lock.Context()), next.Cluster())
	}
	wantError(t, receive(t, "the watch to end", watched), client.ErrTooOld)
	for !strings.Contains(receive(t, "a warning of the change", warned).Error(), "uses the new cluster") {
	}
	_, err := pinned.TryLock(t.Context(), "c")
	wantError(t, err, client.ErrUnavailable)
}

func TestStrayBehindABalancerCausesNoChange(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		stray, warned := s.startCluster(1)[0], make(warnings, 10)
		balancer := s.httpBalancer(httpFront{}, s.endpoints...)
		c := s.connect(client.Config{Endpoints: []string{balancer.url}, TTL: 10 * time.Second, OnWarning: warned.add})
		lock := mustLock(t, c, "a")
		balancer.set(s.endpoints[0], stray.address)
		outlive(t, lock, time.Now().Add(time.Minute))
		_, err := c.TryLock(t.Context(), "a")
		wantError(t, err, client.ErrBusy)
		warned.want(t, stray.Cluster())
	})
}

func TestAllMembersAreReplaced(t *testing.T) {
	simulate(t, 3, func(t *testing.T, s *simulation) {
		var aliases []string
		for _, endpoint := range s.endpoints {
			aliases = append(aliases, s.tcpBalancer(endpoint))
		}
		var locks []*client.Lock
		for _, endpoints := range [][]string{s.endpoints, s.endpoints[:1], aliases} {
			locks = append(locks, mustLock(t, s.connect(client.Config{Endpoints: endpoints, TTL: 10 * time.Second}), lockName(t)))
		}
		admin := s.connect(client.Config{TTL: 10 * time.Second})
		mustLock(t, admin, "keeps the client looking")
		peers := []raft.Peer{s.nodes[0].peer(), s.nodes[1].peer(), s.nodes[2].peer()}
		for _, old := range s.nodes {
			self := raft.Peer{Name: old.Name() + "b", Address: s.listen().Addr().String()}
			peers = append(peers, self)
			fresh := s.startNode(self, peers)
			s.await("the new member to vote", func() bool {
				_, _ = admin.AddMember(t.Context(), self.Name, self.Address) // it may have joined by itself
				return fresh.Ready()
			})
			s.await("the old member to go", func() bool {
				_, err := admin.RemoveMember(t.Context(), old.Name())
				return err == nil || testcluster.Code(err) == api.CodeNotFound
			})
			old.stop()
			peers = peers[1:]
			time.Sleep(time.Second)
		}
		for _, lock := range locks {
			outlive(t, lock, time.Now().Add(10*time.Second))
		}
	})
}

func TestStatusKeepsToALoneEndpoint(t *testing.T) {
	simulate(t, 3, func(t *testing.T, s *simulation) {
		c := s.connect(client.Config{Endpoints: s.endpoints[:1], Timeout: 5 * time.Second})
		lock := mustLock(t, c, "a")
		s.nodes[0].stop()
		must.Do(t, lock.Unlock(t.Context())) // through a member that it has learned
		_, err := c.Status(t.Context())
		wantError(t, err, client.ErrUnavailable)
	})
}
