package client_test

import (
	"testing"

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
}
