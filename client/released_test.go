package client_test

import (
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// Released nodes name their cluster only in /v1/status, and report no TTL.
func TestReleasedNodes(t *testing.T) {
	released := testcluster.Released(t)
	cluster := testcluster.Start(t, testcluster.Config{Binary: released})
	direct := connect(t, client.Config{Endpoints: cluster.Endpoints()})

	t.Run("a stray is never used", func(t *testing.T) {
		stray, warned := testcluster.Start(t, testcluster.Config{Nodes: 1, Binary: released}).Nodes[0], make(warnings, 10)
		endpoints := []string{stray.URL}
		for _, follower := range cluster.Others(cluster.Leader()) {
			endpoints = append(endpoints, follower.URL)
		}
		id := must.Get(direct.Status(t.Context())).Cluster
		mustLock(t, direct, "a")
		// Without the pin, followers that a busy machine delays by a second would be outvoted.
		c := connect(t, client.Config{Endpoints: endpoints, Cluster: id, OnWarning: warned.add})
		_, err := c.TryLock(t.Context(), "a")
		wantError(t, err, client.ErrBusy)
		warned.want(t, stray.URL, must.Get(stray.Status(t.Context())).Cluster)

		_, err = connect(t, client.Config{Endpoints: endpoints[:1], Cluster: id}).TryLock(t.Context(), "a")
		wantText(t, err, "pinned")
	})

	t.Run("a repeated id keeps its own TTL", func(t *testing.T) {
		id := testcluster.NewID()
		must.Get(direct.Acquire(t.Context(), "repeated", client.ID(id), client.TTL(longTTL/2)))
		lock := mustLock(t, direct, "repeated", client.ID(id))
		if ttl := lock.TTL(); ttl > longTTL/2 || ttl < longTTL/4 {
			t.Errorf("the TTL is %v", ttl)
		}
		if reason := wantError(t, lock.DeadlineCause(), client.ErrLost).Reason; reason != api.ReasonExpired {
			t.Errorf("it would be lost as %q", reason)
		}
	})

	t.Run("a maximum hold is recognized", func(t *testing.T) {
		lock := mustLock(t, direct, "limited", client.MaxHold(longTTL/2))
		if reason := wantError(t, lock.DeadlineCause(), client.ErrLost).Reason; reason != api.ReasonMaxHold {
			t.Errorf("it would be lost as %q", reason)
		}
	})

	t.Run("a waiter learns its position", func(t *testing.T) {
		mustLock(t, direct, "wanted")
		reports := make(chan client.Wait, 10)
		lockLater(t.Context(), direct, "wanted", client.OnWait(func(w client.Wait) { reports <- w }))
		if w := receive(t, "a report", reports); w.Position != 1 || len(w.Holders) != 1 {
			t.Errorf("got %+v", w)
		}
	})

	t.Run("a call that they do not know fails alone", func(t *testing.T) {
		var all errgroup.Group
		for i := range 50 {
			all.Go(func() error {
				lock, err := direct.TryLock(t.Context(), fmt.Sprint("good/", i), client.Limit(2), client.Permits(1))
				if err != nil {
					return err
				}
				if err := lock.SetValue(t.Context(), "v"); !errors.Is(err, client.ErrInvalid) {
					t.Errorf("SetValue gave %v", err)
				}
				return lock.Unlock(t.Context())
			})
		}
		must.Do(t, all.Wait())
	})
}
