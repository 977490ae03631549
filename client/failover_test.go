//go:build unix

package client_test

import (
	"context"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// These run beside each other, but not beside the tests with short leases: on a
// busy machine, starting a process can stall this one for seconds.
func TestFailover(t *testing.T) {
	t.Run("ImpatientClient", func(t *testing.T) { t.Parallel(); impatientClient(t, longTTL, 0) })
	t.Run("ReleaseWithoutAQuorum", releaseWithoutAQuorum)
	t.Run("ChangeOfLeader", changeOfLeader)
}

// impatientClient freezes the leader, and then restarts each node in turn,
// while one client holds, queues, watches and keeps making calls.
func impatientClient(t *testing.T, ttl, downtime time.Duration) {
	cluster := testcluster.Start(t, testcluster.Config{})
	c := connect(t, client.Config{Endpoints: cluster.Endpoints(), TTL: ttl})
	holder := mustLock(t, c, "queue")
	var waiters []<-chan outcome
	for i := range 3 {
		waiters = append(waiters, lockLater(t.Context(), c, "queue"))
		awaitCounts(t, c, "queue", 1, i+1)
	}
	events := follow(t, func(ctx context.Context) iter.Seq2[api.Event, error] { return c.Watch(ctx, "calls", 0) })
	keepCalling := func() {
		for began := time.Now(); ; {
			lock, err := c.TryLock(t.Context(), "calls")
			must.Do(t, err)
			must.Do(t, lock.Unlock(t.Context()))
			for _, want := range []api.EventType{api.EventGranted, api.EventEnded} {
				if event := receive(t, "an event", events); event.Type != want || event.Token != lock.Token() {
					t.Fatalf("got %+v, want %s of %d", event, want, lock.Token())
				}
			}
			if time.Since(began) >= downtime {
				return
			}
		}
	}

	frozen := cluster.Leader()
	frozen.Pause()
	keepCalling()
	frozen.Resume()
	for _, node := range cluster.Nodes {
		cluster.WaitReady()
		node.Kill()
		keepCalling()
		node.Start()
	}

	for _, waiter := range waiters { // in the order in which they came
		must.Do(t, holder.Unlock(t.Context()))
		holder = granted(t, waiter)
	}
}

func changeOfLeader(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, testcluster.Config{})

	t.Run("the client finds the leader", func(t *testing.T) {
		c := connect(t, client.Config{Endpoints: append([]string{cluster.Follower().URL}, cluster.Endpoints()...)})
		testcluster.Eventually(t, "the leader to answer", func(ctx context.Context) error {
			status, err := c.Status(ctx)
			if err == nil && status.State != "leader" {
				err = fmt.Errorf("%s is a %s", status.Name, status.State)
			}
			return err
		})
	})

	t.Run("a parked wait leaves a frozen leader", func(t *testing.T) {
		leader, name := cluster.Leader(), lockName(t)
		other := connect(t, client.Config{Endpoints: cluster.Endpoints()})
		holder := mustLock(t, other, name)
		waiter := lockLater(t.Context(), connect(t, client.Config{Endpoints: append([]string{leader.URL}, cluster.Endpoints()...)}), name)
		awaitCounts(t, other, name, 1, 1)
		leader.Pause()
		defer leader.Resume()
		must.Do(t, holder.Unlock(t.Context()))
		granted(t, waiter)
	})

	t.Run("members", func(t *testing.T) {
		cluster.WaitReady()
		c := connect(t, client.Config{Endpoints: cluster.Endpoints()})
		change := func(voters int, f func(context.Context) (api.Cluster, error)) {
			t.Helper()
			testcluster.Eventually(t, fmt.Sprint(voters, " members"), func(ctx context.Context) error {
				_, refusal := f(ctx) // an election can interrupt it
				view, err := c.Members(ctx)
				if err == nil && len(view.Members) != voters {
					err = fmt.Errorf("there are %d, after: %w", len(view.Members), refusal)
				}
				return err
			})
		}
		node := cluster.Follower()
		testcluster.Eventually(t, "the leader to move", func(ctx context.Context) error {
			view, err := c.MoveLeader(ctx, node.Name)
			if err == nil && view.Leader != node.Name {
				err = fmt.Errorf("%s leads", view.Leader)
			}
			return err
		})
		node = cluster.Follower()
		change(2, func(ctx context.Context) (api.Cluster, error) { return c.RemoveMember(ctx, node.Name) })
		change(3, func(ctx context.Context) (api.Cluster, error) { return c.AddMember(ctx, node.Name, node.Address) })
	})
}

func releaseWithoutAQuorum(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, testcluster.Config{})
	c := connect(t, client.Config{Endpoints: cluster.Endpoints()})
	locks := []*client.Lock{mustLock(t, c, "session"), mustLock(t, c, "own lease", client.TTL(longTTL))}
	down := cluster.Nodes[:2]
	for _, node := range down {
		node.Kill()
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	results := make(chan error, len(locks))
	for _, lock := range locks {
		go func() { results <- lock.Unlock(ctx) }()
	}
	for range locks {
		wantError(t, receive(t, "Unlock to return", results), client.ErrUnavailable)
	}

	for _, node := range down {
		node.Start()
	}
	other := connect(t, client.Config{Endpoints: cluster.Endpoints()})
	awaitCounts(t, other, "session", 0, 0)
	awaitCounts(t, other, "own lease", 0, 0)
}

// BenchmarkFailover times the first grant after the leader stops.
func BenchmarkFailover(b *testing.B) {
	cluster := testcluster.Start(b, testcluster.Config{})
	for _, fault := range []string{"killed", "frozen"} {
		b.Run(fault, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				cluster.WaitReady()
				leader := cluster.Leader()
				c := connect(b, client.Config{Endpoints: append([]string{leader.URL}, cluster.Endpoints()...)})
				mustLock(b, c, lockName(b))
				stop, restore := leader.Kill, leader.Start
				if fault == "frozen" {
					stop, restore = leader.Pause, leader.Resume
				}
				stop()
				b.StartTimer()
				mustLock(b, c, lockName(b))
				b.StopTimer()
				must.Do(b, c.Close())
				restore()
				b.StartTimer()
			}
		})
	}
}
