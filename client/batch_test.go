package client_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/server"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/pickettest"
)

func TestConcurrentCallsShareRequests(t *testing.T) {
	var requests, calls atomic.Int64
	relay := newRelay(t, endpoints[0], func(w http.ResponseWriter, batch []api.Call, pass func(http.ResponseWriter)) {
		if len(batch) > 0 {
			requests.Add(1)
			calls.Add(int64(len(batch)))
		}
		pass(w)
	})
	c, prefix := connect(t, client.Config{Endpoints: []string{relay}}), lockName(t)
	var all errgroup.Group
	for i := range 300 {
		all.Go(func() error {
			return c.Do(t.Context(), fmt.Sprint(prefix, i), func(context.Context, uint64) error { return nil })
		})
	}
	must.Do(t, all.Wait())
	if requests.Load()*2 > calls.Load() {
		t.Errorf("%d calls took %d requests", calls.Load(), requests.Load())
	}
}

func TestLargeCallsStayWithinTheBodyLimit(t *testing.T) {
	c, prefix := connect(t, client.Config{}), lockName(t)
	value := client.Value(strings.Repeat("\x01", api.MaxValueBytes)) // six bytes each, in JSON
	var all errgroup.Group
	for i := range 100 {
		all.Go(func() error {
			_, err := c.TryLock(t.Context(), fmt.Sprint(prefix, i), value)
			return err
		})
	}
	must.Do(t, all.Wait())
}

// More goroutines wait than one session may have claims.
func TestTenThousandWaiters(t *testing.T) {
	const waiters = 10_050
	node := pickettest.Start(t)
	wire := newWire(t, node.Endpoint())
	c := connect(t, client.Config{Endpoints: []string{wire.address}})
	holder := mustLock(t, c, "crowded")
	var all errgroup.Group
	for range waiters {
		all.Go(func() error {
			_, err := c.Lock(t.Context(), "crowded", client.Shared())
			return err
		})
	}
	awaitCounts(t, c, "crowded", 1, waiters)
	must.Do(t, mustLock(t, c, "other", client.Owner("me")).Unlock(t.Context())) // not held up
	must.Do(t, holder.Unlock(t.Context()))
	must.Do(t, all.Wait())
	if sockets := wire.accepted.Load(); sockets > 20 { // two, and two more each time that the node seemed dead
		t.Errorf("the client opened %d sockets", sockets)
	}
}

func TestRenewalsPassStuckAcquires(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		var stuck atomic.Bool
		unstick := make(chan struct{})
		relay := newRelayOn(t, s, s.endpoints[0], func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter)) {
			for _, call := range calls {
				if call.Acquire != nil && stuck.Load() {
					<-unstick
				}
			}
			pass(w)
		})
		c := s.connect(client.Config{Endpoints: []string{relay}, TTL: shortTTL})
		defer close(unstick)
		lock := mustLock(t, c, lockName(t))
		stuck.Store(true)
		for range 200 {
			lockLater(t.Context(), c, lockName(t))
		}
		outlive(t, lock, time.Now().Add(shortTTL))
	})
}

// BenchmarkCycle acquires and releases a lock per caller, on three nodes in
// this process.
func BenchmarkCycle(b *testing.B) {
	cluster, err := server.StartCluster(b.Context(), server.ClusterConfig{Nodes: 3})
	must.Do(b, err)
	defer cluster.Close()
	for _, callers := range []int{1, 64, 512} {
		b.Run(fmt.Sprint(callers, " callers"), func(b *testing.B) {
			c := connect(b, client.Config{Endpoints: cluster.Endpoints()})
			var cycles atomic.Int64
			var all sync.WaitGroup
			b.ReportAllocs()
			for range callers {
				name := testcluster.NewID()
				all.Go(func() {
					for cycles.Add(1) <= int64(b.N) {
						lock, err := c.Lock(b.Context(), name)
						if err == nil {
							err = lock.Unlock(b.Context())
						}
						if err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			all.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "cycles/s")
		})
	}
}
