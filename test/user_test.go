// Package test drives clusters of real picket processes over HTTP.
package test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// long is a lease or a wait, in milliseconds, that no test outlasts.
const long = 600_000

// terms are the fields of an acquire besides its locks and label.
type terms = api.AcquireRequest

// user calls a cluster as the documentation says to: with ids of its own, sent
// again to the next node until the answer is definite. An election that a busy
// machine causes therefore changes no result.
type user struct {
	t      *testing.T
	nodes  []*testcluster.Node
	prefix string // keeps its locks apart from those of other tests
	turn   *atomic.Int64
}

func newUser(t *testing.T, nodes ...*testcluster.Node) user {
	return user{t: t, nodes: nodes, prefix: t.Name() + "/", turn: new(atomic.Int64)}
}

// via returns the same user, calling only these nodes.
func (u user) via(nodes ...*testcluster.Node) user {
	u.nodes = nodes
	return u
}

func indefinite(err error) bool {
	code := testcluster.Code(err)
	return err != nil && (code == "" || code == api.CodeUnavailable || code == api.CodeOutcomeUnknown)
}

// ask suits any goroutine.
func ask[T any](u user, call func(context.Context, *testcluster.Caller) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(u.t.Context(), testcluster.Patience)
	defer cancel()
	for {
		result, err := call(ctx, u.nodes[int(u.turn.Add(1))%len(u.nodes)].Caller)
		if !indefinite(err) {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (u user) do(call func(context.Context, *testcluster.Caller) error) error {
	_, err := ask(u, func(ctx context.Context, c *testcluster.Caller) (struct{}, error) { return struct{}{}, call(ctx, c) })
	return err
}

func (u user) ok(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

// refused ends the test unless err is a refusal with the code.
func (u user) refused(err error, code api.Code) api.Error {
	u.t.Helper()
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || refusal.Code != code {
		u.t.Fatalf("got %v, want %s", err, code)
	}
	return *refusal
}

func (u user) ended(err error, reason api.Reason) {
	u.t.Helper()
	if got := u.refused(err, api.CodeEnded).Reason; got != reason {
		u.t.Fatalf("ended as %s, want %s", got, reason)
	}
}

// claim completes a request: an id, a long lease, and the prefix on each of
// the comma-separated names.
func (u user) claim(locks, label string, r terms) api.AcquireRequest {
	for name := range strings.SplitSeq(locks, ",") {
		r.Locks = append(r.Locks, u.prefix+name)
	}
	r.ID, r.Label = cmp.Or(r.ID, testcluster.NewID()), label
	if r.Session == "" && r.TTLMs == nil {
		r.TTLMs = new(int64(long))
	}
	return r
}

func (u user) send(r terms) (api.Grant, error) {
	return ask(u, func(ctx context.Context, c *testcluster.Caller) (api.Grant, error) { return c.Acquire(ctx, r) })
}

func (u user) try(locks string, r terms) error {
	_, err := u.send(u.claim(locks, "try", r))
	return err
}

func (u user) hold(locks, label string, r terms) api.Grant {
	u.t.Helper()
	grant, err := u.send(u.claim(locks, label, r))
	u.ok(err)
	return grant
}

// waiter is an acquire in progress. Its other fields are set once done closes.
type waiter struct {
	id       string
	done     chan struct{}
	grant    api.Grant
	err      error
	answered time.Time
}

// start sends a waiting acquire in the background.
func (u user) start(locks, label string, r terms) *waiter {
	r.WaitMs = cmp.Or(r.WaitMs, long)
	r = u.claim(locks, label, r)
	w := &waiter{id: r.ID, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.grant, w.err = u.send(r)
		w.answered = time.Now()
	}()
	u.t.Cleanup(func() { <-w.done })
	return w
}

// queue is start, but returns once the claim is in the queue.
func (u user) queue(locks, label string, r terms) *waiter {
	u.t.Helper()
	w := u.start(locks, label, r)
	first, _, _ := strings.Cut(locks, ",")
	testcluster.Eventually(u.t, label+" to queue", func(context.Context) error {
		select {
		case <-w.done:
			u.t.Fatalf("%s did not wait: %+v, %v", label, w.grant, w.err)
		default:
		}
		if !slices.ContainsFunc(u.view(first).Waiters, func(w api.Waiter) bool { return w.Label == label }) {
			return errors.New("it is not listed")
		}
		return nil
	})
	return w
}

func (w *waiter) refusal() error {
	<-w.done
	return w.err
}

// granted waits for the grant, whose token must be above an earlier one's.
func (u user) granted(w *waiter, after api.Grant) api.Grant {
	u.t.Helper()
	if u.ok(w.refusal()); w.grant.Token <= after.Token {
		u.t.Fatalf("token %d follows %d", w.grant.Token, after.Token)
	}
	return w.grant
}

func (u user) tryRelease(id string) error {
	return u.do(func(ctx context.Context, c *testcluster.Caller) error { return c.Release(ctx, id) })
}

func (u user) release(grants ...api.Grant) {
	u.t.Helper()
	for _, grant := range grants {
		u.ok(u.tryRelease(grant.ID))
	}
}

func (u user) renew(id string) (api.Renewal, error) {
	return ask(u, func(ctx context.Context, c *testcluster.Caller) (api.Renewal, error) { return c.Renew(ctx, id) })
}

func (u user) revoke(lock string, token uint64) {
	u.t.Helper()
	r := api.RevokeRequest{ID: testcluster.NewID(), Lock: u.prefix + lock, Token: token, Reason: "hung", By: "on call"}
	u.ok(u.do(func(ctx context.Context, c *testcluster.Caller) error { return c.Revoke(ctx, r) }))
}

// validates checks the mode in which a grant holds a lock; "" means stale.
func (u user) validates(lock string, grant api.Grant, want api.Mode) {
	u.t.Helper()
	got, err := ask(u, func(ctx context.Context, c *testcluster.Caller) (api.Validity, error) {
		return c.Validate(ctx, u.prefix+lock, grant.Token)
	})
	if want == "" {
		u.refused(err, api.CodeStaleToken)
	} else if err != nil || !got.Valid || got.Mode != want {
		u.t.Fatalf("validate %s: got %+v, %v; want %s", lock, got, err, want)
	}
}

func (u user) session(ttlMs int64) string {
	u.t.Helper()
	r := api.SessionRequest{ID: testcluster.NewID(), TTLMs: &ttlMs}
	_, err := ask(u, func(ctx context.Context, c *testcluster.Caller) (api.Session, error) { return c.OpenSession(ctx, r) })
	u.ok(err)
	return r.ID
}

func (u user) view(lock string) api.LockView {
	u.t.Helper()
	view, err := ask(u, func(ctx context.Context, c *testcluster.Caller) (api.LockView, error) {
		return c.Lock(ctx, u.prefix+lock)
	})
	u.ok(err)
	return view
}

// shows checks a lock's holders and waiters by label, as "[A] [B C]".
func (u user) shows(lock, want string) {
	u.t.Helper()
	var holders, waiters []string
	view := u.view(lock)
	for _, h := range view.Holders {
		holders = append(holders, h.Label)
	}
	for _, w := range view.Waiters {
		waiters = append(waiters, w.Label)
	}
	if got := fmt.Sprint(holders, waiters); got != want {
		u.t.Fatalf("%s has the holders and waiters %s, want %s", lock, got, want)
	}
}

// history returns the events on the user's locks.
func (u user) history() []api.Event {
	u.t.Helper()
	page, err := ask(u, func(ctx context.Context, c *testcluster.Caller) (api.EventPage, error) {
		return c.Events(ctx, u.prefix, 0)
	})
	u.ok(err)
	return page.Events
}

// together runs subtests all at once. They mostly wait, and t.Parallel would
// run only as many as there are processors.
func together(t *testing.T, nodes []*testcluster.Node, subtests map[string]func(user)) {
	var wg sync.WaitGroup
	for name, subtest := range subtests {
		wg.Go(func() { t.Run(name, func(t *testing.T) { subtest(newUser(t, nodes...)) }) })
	}
	wg.Wait()
}
