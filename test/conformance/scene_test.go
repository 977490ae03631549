package conformance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// scene is what one case works with.
type scene struct {
	*testing.T
	command []string
	driver  *driver
	// cluster and stray are shared with the other cases, so a case that harms a
	// node calls ownCluster first. stray is a node of another cluster.
	cluster *testcluster.Cluster
	stray   *testcluster.Node
	// node is where the case looks at locks, and acts as a rival.
	node *testcluster.Caller
	// a, b and c are lock names that no other case uses.
	a, b, c string
}

func (s *scene) ownCluster(config testcluster.Config) {
	s.cluster = testcluster.Start(s.T, config)
	s.node = s.cluster.Nodes[0].Caller
}

// connect makes a client. With no endpoints it gets those of all the nodes.
func (s *scene) connect(r request) *remote {
	s.Helper()
	if r.Endpoints == nil {
		r.Endpoints = s.cluster.Endpoints()
	}
	return s.driver.connect(s.T, r)
}

// connectByProxy makes a client whose only endpoint is a proxy.
func (s *scene) connectByProxy(r request) (*remote, *proxy) {
	s.Helper()
	p := startProxy(s.T, s.node.URL)
	r.Endpoints = []string{p.url}
	c := s.connect(r)
	s.Cleanup(p.heal) // so that the client can close
	return c, p
}

func withShortTTL() request { return request{TTLMs: shortTTL.Milliseconds()} }

// rival takes a lock without the client, waiting if it must.
func (s *scene) rival(lock string) api.Grant {
	s.Helper()
	claim := api.AcquireRequest{Lock: lock, ID: testcluster.NewID(), TTLMs: new(longTTL.Milliseconds()), WaitMs: testcluster.Patience.Milliseconds(), Label: "the rival"}
	var grant api.Grant
	s.eventually("a rival's grant", func(ctx context.Context) (err error) {
		grant, err = s.node.Acquire(ctx, claim)
		return err
	})
	return grant
}

func (s *scene) release(grant api.Grant) {
	s.Helper()
	s.eventually("a rival's release", func(ctx context.Context) error { return s.node.Release(ctx, grant.ID) })
}

func (s *scene) eventually(what string, check func(context.Context) error) {
	s.Helper()
	testcluster.Eventually(s.T, what, check)
}

func (s *scene) until(what string, done func() bool) {
	s.Helper()
	s.eventually(what, func(context.Context) error {
		if !done() {
			return context.DeadlineExceeded
		}
		return nil
	})
}

// await waits until the cluster shows that many holders and waiters of a lock.
func (s *scene) await(lock string, holders, waiters int) (view api.LockView) {
	s.Helper()
	s.eventually(fmt.Sprintf("%d holders and %d waiters", holders, waiters), func(ctx context.Context) (err error) {
		if view, err = s.node.Lock(ctx, lock); err == nil && (view.HolderCount != holders || view.WaiterCount != waiters) {
			return fmt.Errorf("the lock is %+v", view)
		}
		return err
	})
	return view
}

// wantHolder checks that the client and the cluster agree on a lock's one holder.
func (s *scene) wantHolder(lock string, h *handle) {
	s.Helper()
	h.wantHeld()
	var view api.LockView
	s.eventually("a view of the lock", func(ctx context.Context) (err error) {
		view, err = s.node.Lock(ctx, lock)
		return err
	})
	if len(view.Holders) != 1 || view.Holders[0].Token != h.token {
		s.Fatalf("the client holds token %d, and the cluster has %+v", h.token, view)
	}
}

// pass waits until the cluster's clock has moved on by d: it takes a lock for
// that long, and waits for it to expire.
func (s *scene) pass(d time.Duration) {
	s.Helper()
	timer := api.AcquireRequest{Lock: testcluster.NewID(), ID: testcluster.NewID(), TTLMs: new(d.Milliseconds())}
	s.eventually("a timer", func(ctx context.Context) error {
		_, err := s.node.Acquire(ctx, timer)
		return err
	})
	s.release(s.rival(timer.Lock))
}

func (s *scene) outlastShortTTL() {
	s.Helper()
	s.pass(shortTTL + time.Second)
}

// count returns how many events of a type a lock has had.
func (s *scene) count(lock string, kind api.EventType) (n int) {
	for _, e := range must.Get(s.node.Events(s.Context(), lock, 0)).Events {
		if e.Type == kind {
			n++
		}
	}
	return n
}

func clusterID(t *testing.T, node *testcluster.Caller) string {
	return must.Get(node.Status(t.Context())).Cluster
}
