package ui

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const hour int64 = 3_600_000

// hold takes a lock, for an hour unless the request says otherwise. It outlasts
// an election.
func hold(t *testing.T, node *testcluster.Node, request api.AcquireRequest) (grant api.Grant) {
	t.Helper()
	request.ID = testcluster.NewID()
	if request.TTLMs == nil && request.Session == "" {
		request.TTLMs = new(hour)
	}
	testcluster.Eventually(t, "a grant", func(ctx context.Context) (err error) {
		grant, err = node.Acquire(ctx, request)
		return err
	})
	return grant
}

func release(t *testing.T, node *testcluster.Node, grant api.Grant) {
	t.Helper()
	testcluster.Eventually(t, "a release", func(ctx context.Context) error { return node.Release(ctx, grant.ID) })
}

// queue returns once the claim waits. If granted, it holds for an hour.
func queue(t *testing.T, node *testcluster.Node, request api.AcquireRequest) {
	t.Helper()
	request.TTLMs, request.WaitMs = new(hour), hour
	var waiting sync.WaitGroup
	waiting.Go(func() { _, _ = node.Acquire(t.Context(), request) }) // the page shows the outcome
	t.Cleanup(waiting.Wait)
	testcluster.Eventually(t, request.Label+" to queue", func(ctx context.Context) error {
		view, err := node.Lock(ctx, request.Lock)
		for _, waiter := range view.Waiters {
			if waiter.Label == request.Label {
				return nil
			}
		}
		return fmt.Errorf("the lock is %+v (error: %w)", view, err)
	})
}

// numbered returns count names, such as page/0000007, from first on.
func numbered(prefix string, first, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s%07d", prefix, first+i)
	}
	return names
}
