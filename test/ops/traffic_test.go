package ops

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// hour is a lease or a wait, in milliseconds, that outlasts any test.
const hour = int64(time.Hour / time.Millisecond)

func longClaim(lock string) api.AcquireRequest {
	return api.AcquireRequest{Lock: lock, TTLMs: new(hour), ID: testcluster.NewID()}
}

// acquire sends a request until it has a grant. The request needs an id.
func acquire(t *testing.T, node *testcluster.Caller, request api.AcquireRequest) (grant api.Grant) {
	t.Helper()
	testcluster.Eventually(t, "a grant", func(ctx context.Context) (err error) {
		grant, err = node.Acquire(ctx, request)
		return err
	})
	return grant
}

func wantCode(t *testing.T, what string, err error, want api.Code) {
	t.Helper()
	if testcluster.Code(err) != want || want == "" && err != nil {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

func wantHeld(t *testing.T, node *testcluster.Caller, grant api.Grant) {
	t.Helper()
	testcluster.Eventually(t, "the token to validate", func(ctx context.Context) error {
		_, err := node.Validate(ctx, grant.Locks[0], grant.Token)
		if testcluster.Code(err) == api.CodeStaleToken {
			t.Fatalf("%s was lost: %v", grant.Locks[0], err)
		}
		return err
	})
}

func waitQueue(t *testing.T, node *testcluster.Caller, lock string, waiters int) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprint(waiters, " waiters for ", lock), func(ctx context.Context) error {
		view, err := node.Lock(ctx, lock)
		if err == nil && view.WaiterCount != waiters {
			return fmt.Errorf("there are %d", view.WaiterCount)
		}
		return err
	})
}

func newClient(t *testing.T, endpoints ...string) *client.Client {
	c := must(client.New(client.Config{Endpoints: endpoints, TTL: 10 * time.Minute}))
	t.Cleanup(func() { c.Close() })
	return c
}

// locker takes a lock, and returns its token and the way to release it.
type locker func(ctx context.Context, name string) (token uint64, unlock func(context.Context) error, err error)

func throughClient(c *client.Client) locker {
	return func(ctx context.Context, name string) (uint64, func(context.Context) error, error) {
		lock, err := c.Lock(ctx, name)
		if err != nil {
			return 0, nil, err
		}
		return lock.Token(), lock.Unlock, nil
	}
}

// throughHTTP sends each request once, so no retry can hide a failed call.
func throughHTTP(node *testcluster.Caller) locker {
	return func(ctx context.Context, name string) (uint64, func(context.Context) error, error) {
		grant, err := node.Acquire(ctx, api.AcquireRequest{Lock: name, TTLMs: new(hour), WaitMs: hour})
		return grant.Token, func(ctx context.Context) error { return node.Release(ctx, grant.ID) }, err
	}
}

// traffic is three callers that take turns at one lock. Any failed call, two
// callers inside at once, or a token that does not rise fails the test.
type traffic struct {
	t                *testing.T
	callers          *errgroup.Group
	failed           context.Context
	inside, stopping atomic.Bool
	token, cycles    atomic.Uint64
}

func startTraffic(t *testing.T, lock locker) *traffic {
	tr := &traffic{t: t}
	tr.callers, tr.failed = errgroup.WithContext(t.Context())
	name := "traffic/" + testcluster.NewID()
	for range 3 {
		tr.callers.Go(func() (err error) {
			for err == nil && !tr.stopping.Load() {
				err = tr.cycle(lock, name)
			}
			return err
		})
	}
	tr.wantProgress()
	return tr
}

func (tr *traffic) cycle(lock locker, name string) error {
	ctx, cancel := context.WithTimeout(tr.failed, testcluster.Patience)
	defer cancel()
	token, unlock, err := lock(ctx, name)
	if err != nil {
		return fmt.Errorf("acquire: %w", err)
	}
	if last := tr.token.Swap(token); tr.inside.Swap(true) || token <= last {
		return fmt.Errorf("token %d overlaps or does not follow token %d", token, last)
	}
	time.Sleep(5 * time.Millisecond) // the work done under the lock
	tr.inside.Store(false)
	tr.cycles.Add(1)
	return unlock(ctx)
}

func (tr *traffic) wantProgress() {
	tr.t.Helper()
	goal := tr.cycles.Load() + 5
	testcluster.Eventually(tr.t, "more grants", func(context.Context) error {
		if tr.failed.Err() != nil {
			tr.t.Fatalf("a call failed: %v", context.Cause(tr.failed))
		}
		if tr.cycles.Load() < goal {
			return errors.New("the traffic stands still")
		}
		return nil
	})
}

func (tr *traffic) stop() {
	tr.t.Helper()
	tr.wantProgress()
	tr.stopping.Store(true)
	check(tr.t, tr.callers.Wait())
}
