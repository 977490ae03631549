package test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// leaderFaults each stop a node, and return what brings it back.
var leaderFaults = []struct {
	name string
	stop func(*testcluster.Node) (undo func())
}{
	{"SIGKILL", func(n *testcluster.Node) func() { n.Kill(); return n.Start }},
	{"SIGSTOP", func(n *testcluster.Node) func() { n.Pause(); return n.Resume }},
}

// TestHoldersAndWaitersCarryOn stops the leader under a queue. The waiters'
// requests stay open at the followers, which must send them on to the new one.
func TestHoldersAndWaitersCarryOn(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	for _, fault := range leaderFaults {
		leader := c.Leader()
		followers, undo := c.Others(leader), func() {}
		t.Run(fault.name, func(t *testing.T) {
			u := newUser(t, followers...)
			holder := u.hold("a", "A", terms{})
			waiters := []*waiter{u.queue("a", "B", terms{}), u.queue("a", "C", terms{Session: u.session(long)}), u.queue("a", "D", terms{})}
			undo = fault.stop(leader)

			if renewal, err := u.renew(holder.ID); err != nil || renewal.Token != holder.Token {
				t.Fatalf("renew: %+v, %v", renewal, err)
			}
			u.shows("a", "[A] [B C D]")
			for _, w := range waiters {
				u.release(holder)
				holder = u.granted(w, holder)
			}
		})
		undo()
		c.WaitReady()
	}
}

// TestMinorityGrantsAndValidatesNothing leaves a leader alone, and asks it at
// once, while it still takes itself for the leader.
func TestMinorityGrantsAndValidatesNothing(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	u := newUser(t, c.Nodes...)
	holder, alone := u.hold("a", "A", terms{}), c.Leader()
	others := c.Others(alone)
	for _, n := range others {
		n.Pause()
	}
	ctx, request := t.Context(), u.claim("b", "B", terms{})
	var wg sync.WaitGroup
	for name, call := range map[string]func() error{
		"acquire":  func() error { _, err := alone.Acquire(ctx, request); return err },
		"renew":    func() error { _, err := alone.Renew(ctx, holder.ID); return err },
		"validate": func() error { _, err := alone.Validate(ctx, holder.Locks[0], holder.Token); return err },
		"lock":     func() error { _, err := alone.Lock(ctx, holder.Locks[0]); return err },
	} {
		wg.Go(func() {
			if err := call(); testcluster.Code(err) == "" || !indefinite(err) {
				t.Errorf("%s without a quorum: got %v, want unavailable or outcome_unknown", name, err)
			}
		})
	}
	wg.Wait()
	if status, err := alone.Status(ctx); err != nil || status.Ready || len(status.Members) != 3 {
		t.Errorf("status without a quorum: %+v, %v", status, err)
	}
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		if got, _, err := alone.Raw(ctx, http.MethodGet, path, nil); got != want {
			t.Errorf("%s without a quorum: got %d, %v; want %d", path, got, err, want)
		}
	}

	others[0].Resume()
	u = u.via(alone, others[0])
	u.validates("a", holder, api.Exclusive)
	_, err := u.send(request)
	u.ok(err)
	u.shows("b", "[B] []")
}

// TestAcknowledgedGrantsOutliveEveryNode kills all nodes in the middle of a
// stream of grants.
func TestAcknowledgedGrantsOutliveEveryNode(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	u := newUser(t, c.Nodes...)
	ctx, stop := context.WithTimeout(t.Context(), testcluster.Patience)
	defer stop()
	grants := make(chan api.Grant, api.MaxPageSize)
	var wg sync.WaitGroup
	for worker := range 6 {
		wg.Go(func() {
			for i := 0; i < api.MaxPageSize/6 && ctx.Err() == nil; i++ {
				if grant, err := c.Nodes[worker%3].Acquire(ctx, u.claim(fmt.Sprint(worker, "/", i), "", terms{})); err == nil {
					grants <- grant
				}
			}
		})
	}
	testcluster.Eventually(t, "some grants", func(context.Context) error {
		if len(grants) < 50 {
			return fmt.Errorf("there are %d", len(grants))
		}
		return nil
	})
	for _, n := range c.Nodes {
		n.Kill()
	}
	stop()
	wg.Wait()
	close(grants)
	for _, n := range c.Nodes {
		n.Start()
	}

	page, err := ask(u, func(ctx context.Context, c *testcluster.Caller) (api.LockPage, error) { return c.Locks(ctx, u.prefix) })
	u.ok(err)
	next := u.start("next", "", terms{})
	for grant := range grants {
		if !slices.ContainsFunc(page.Locks, func(l api.LockView) bool { return l.Name == grant.Locks[0] && l.Holders[0].Token == grant.Token }) {
			t.Errorf("the grant of %s is lost", grant.Locks[0])
		}
		u.granted(next, grant)
	}
}

// BenchmarkFailover reports the median time from stopping the leader to the
// next grant, for one request to a follower. Pass -benchtime=11x.
func BenchmarkFailover(b *testing.B) {
	for _, fault := range leaderFaults {
		b.Run(fault.name, func(b *testing.B) {
			c := testcluster.Start(b, testcluster.Config{})
			var gaps []time.Duration
			for b.Loop() {
				leader := c.Leader()
				follower, start := c.Others(leader)[0], time.Now()
				undo := fault.stop(leader)
				if _, err := follower.Acquire(b.Context(), terms{Lock: testcluster.NewID()}); err != nil {
					b.Fatal(err)
				}
				gaps = append(gaps, time.Since(start))
				undo()
				c.WaitReady()
			}
			slices.Sort(gaps)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(gaps[len(gaps)/2].Seconds(), "median-s")
			b.ReportMetric(gaps[len(gaps)-1].Seconds(), "worst-s")
		})
	}
}
