package client_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestLockAndUnlock(t *testing.T) {
	c, name := connect(t, client.Config{}), lockName(t)
	type key struct{}
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "kept"))
	lock, err := c.Lock(ctx, name)
	must.Do(t, err)
	cancel()
	if lock.Context().Err() != nil || lock.Context().Value(key{}) != "kept" {
		t.Error("the lock's context must keep the caller's values, and not end with the caller's")
	}
	mode, err := c.Validate(t.Context(), name, lock.Token())
	if err != nil || mode != api.Exclusive {
		t.Errorf("Validate = %q, %v", mode, err)
	}

	must.Do(t, lock.Unlock(ctx)) // which has been cancelled
	must.Do(t, lock.Unlock(ctx))
	wantError(t, context.Cause(lock.Context()), client.ErrUnlocked)
	_, err = c.Validate(t.Context(), name, lock.Token())
	wantError(t, err, client.ErrStaleToken)
	next, err := c.TryLock(t.Context(), name)
	must.Do(t, err)
	if next.Token() <= lock.Token() {
		t.Errorf("token %d follows %d", next.Token(), lock.Token())
	}
}

func TestBusySaysWhoHolds(t *testing.T) {
	c, name := connect(t, client.Config{Label: "the default"}), lockName(t)
	holder := mustLock(t, c, name, client.Label("ci 811"))
	_, tried := c.TryLock(t.Context(), name, client.MaxWait(time.Hour))
	_, waited := c.Lock(t.Context(), name, client.MaxWait(20*time.Millisecond))
	for _, err := range []error{tried, waited} {
		busy := wantError(t, err, client.ErrBusy)
		if len(busy.Holders) != 1 || busy.Holders[0].Token != holder.Token() || !strings.Contains(err.Error(), "ci 811") {
			t.Errorf("got %q, with holders %+v", err, busy.Holders)
		}
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	c, name := connect(t, client.Config{}), lockName(t)
	mustLock(t, c, name)
	for _, opts := range [][]client.Option{nil, {client.TTL(longTTL)}} {
		ctx, cancel := context.WithCancelCause(t.Context())
		waiter := lockLater(ctx, c, name, opts...)
		awaitCounts(t, c, name, 1, 1)
		why := errors.New("shutting down")
		cancel(why)
		err := receive(t, "the wait to end", waiter).err
		if !errors.Is(err, context.Canceled) || !errors.Is(err, why) || errors.Is(err, client.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
		awaitCounts(t, c, name, 1, 0)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := c.Lock(ctx, name)
	wantError(t, err, context.DeadlineExceeded)
}

func TestSharedSession(t *testing.T) {
	c, name := connect(t, client.Config{}), lockName(t)
	var inside atomic.Int64
	var last atomic.Uint64
	var all sync.WaitGroup
	for range 50 {
		all.Go(func() {
			err := c.Do(t.Context(), name, func(ctx context.Context, token uint64) error {
				defer inside.Add(-1)
				if inside.Add(1) != 1 || last.Swap(token) >= token {
					return errors.New("two goroutines were inside")
				}
				_, err := c.Validate(ctx, name, token)
				return err
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestDo(t *testing.T) {
	t.Parallel()
	c := connect(t, client.Config{})
	t.Run("unlocks after a panic", func(t *testing.T) {
		name := lockName(t)
		defer func() {
			if recover() != "boom" {
				t.Error("the panic was swallowed")
			}
			_, err := c.TryLock(t.Context(), name)
			must.Do(t, err)
		}()
		_ = c.Do(t.Context(), name, func(context.Context, uint64) error { panic("boom") })
	})
	t.Run("work ends with the caller's context", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		wantError(t, c.Do(ctx, lockName(t), func(ctx context.Context, _ uint64) error {
			cancel()
			return ctx.Err()
		}), context.Canceled)
	})
	t.Run("nested work ends with the outer lock", func(t *testing.T) {
		simulate(t, 1, func(t *testing.T, s *simulation) {
			c := s.connect(client.Config{TTL: shortTTL})
			outer, failure := lockName(t), errors.New("the work's own")
			err := c.Do(t.Context(), outer, func(ctx context.Context, token uint64) error {
				return c.Do(ctx, lockName(t), func(ctx context.Context, _ uint64) error {
					must.Do(t, c.Revoke(t.Context(), outer, token, ""))
					receive(t, "the work's context to end", ctx.Done())
					wantError(t, context.Cause(ctx), client.ErrLost)
					return failure
				})
			})
			wantError(t, err, failure)
			wantError(t, err, client.ErrLost)
		})
	})
}

func TestLockKinds(t *testing.T) {
	c := connect(t, client.Config{})
	busy := func(t *testing.T, name string, opts ...client.Option) {
		t.Helper()
		_, err := c.TryLock(t.Context(), name, opts...)
		wantError(t, err, client.ErrBusy)
	}
	t.Run("shared", func(t *testing.T) {
		name := lockName(t)
		mustLock(t, c, name, client.Shared())
		mustLock(t, c, name, client.Shared())
		busy(t, name)
	})
	t.Run("semaphore", func(t *testing.T) {
		name := lockName(t)
		mustLock(t, c, name, client.Limit(2))
		mustLock(t, c, name, client.Limit(2))
		busy(t, name, client.Limit(2))
	})
	t.Run("several", func(t *testing.T) {
		a, b := lockName(t), lockName(t)
		both := mustLock(t, c, a, client.Also(b))
		busy(t, a)
		busy(t, b)
		must.Do(t, both.Unlock(t.Context()))
		awaitCounts(t, c, b, 0, 0)
	})
	t.Run("re-entry", func(t *testing.T) {
		name, me := lockName(t), client.Owner("re-entry")
		first, second := mustLock(t, c, name, me), mustLock(t, c, name, me)
		must.Do(t, first.Unlock(t.Context()))
		if first.Token() != second.Token() || second.Context().Err() != nil {
			t.Error("the second entry must have the same token, and outlast the first")
		}
		busy(t, name)
	})
	t.Run("deadlock", func(t *testing.T) {
		a, b := lockName(t), lockName(t)
		mustLock(t, c, a, client.Owner("x"))
		mustLock(t, c, b, client.Owner("y"))
		lockLater(t.Context(), c, b, client.Owner("x"))
		awaitCounts(t, c, b, 1, 1)
		_, err := c.Lock(t.Context(), a, client.Owner("y"))
		if cycle := wantError(t, err, client.ErrDeadlock).Cycle; len(cycle) != 2 {
			t.Errorf("the cycle is %+v", cycle)
		}
	})
	t.Run("priority", func(t *testing.T) {
		name := lockName(t)
		holder := mustLock(t, c, name)
		lockLater(t.Context(), c, name)
		awaitCounts(t, c, name, 1, 1)
		urgent := lockLater(t.Context(), c, name, client.Priority(1))
		awaitCounts(t, c, name, 1, 2)
		must.Do(t, holder.Unlock(t.Context()))
		granted(t, urgent)
	})
	t.Run("minimum hold", func(t *testing.T) {
		name := lockName(t)
		must.Do(t, mustLock(t, c, name, client.MinHold(time.Hour)).Unlock(t.Context()))
		busy(t, name)
	})
}

func TestOnWait(t *testing.T) {
	t.Parallel()
	c, name := connect(t, client.Config{}), lockName(t)
	holder := mustLock(t, c, name, client.Label("first"))
	ahead := lockLater(t.Context(), c, name, client.Label("second"))
	awaitCounts(t, c, name, 1, 1)
	reports := make(chan client.Wait, 10)
	waiter := lockLater(t.Context(), c, name, client.OnWait(func(w client.Wait) { reports <- w }))
	for i, label := range []string{"first", "second"} {
		w := receive(t, "a report", reports)
		if w.Lock != name || w.Position != 2-i || w.Holders[0].Label != label {
			t.Fatalf("report %d is %+v", i, w)
		}
		must.Do(t, holder.Unlock(t.Context()))
		holder = granted(t, []<-chan outcome{ahead, waiter}[i])
	}
}

func TestClaimsByID(t *testing.T) {
	name, id, ctx := lockName(t), testcluster.NewID(), t.Context()
	first, second, third := connect(t, client.Config{}), connect(t, client.Config{}), connect(t, client.Config{})
	grant, err := first.Acquire(ctx, name, client.ID(id))
	must.Do(t, err)
	must.Do(t, first.Close())
	again, err := second.Acquire(ctx, name, client.ID(id))
	must.Do(t, err)
	attached, err := second.Attach(ctx, id)
	must.Do(t, err)
	must.Do(t, second.Close())
	renewal, err := third.Renew(ctx, id) // so neither Close released it
	must.Do(t, err)
	if tokens := []uint64{grant.Token, again.Token, attached.Token(), renewal.Token}; len(slices.Compact(tokens)) != 1 || attached.ID() != id {
		t.Errorf("tokens %v and id %q", tokens, attached.ID())
	}

	_, err = third.Acquire(ctx, lockName(t), client.ID(id))
	wantError(t, err, client.ErrInvalid)
	must.Do(t, third.Release(ctx, id)) // so that failure did not withdraw it
	must.Do(t, third.Release(ctx, id))
	_, err = third.Attach(ctx, id)
	wantError(t, err, client.ErrLost)
	wantError(t, third.Release(ctx, testcluster.NewID()), client.ErrLost)
}

func TestCloseReleasesAll(t *testing.T) {
	c, other := connect(t, client.Config{}), connect(t, client.Config{})
	inSession, ownLease, taken := lockName(t), lockName(t), lockName(t)
	mustLock(t, other, taken)
	locks := []*client.Lock{mustLock(t, c, inSession), mustLock(t, c, ownLease, client.TTL(longTTL))}
	waits := []<-chan outcome{lockLater(t.Context(), c, taken), lockLater(t.Context(), c, taken, client.TTL(longTTL))}
	awaitCounts(t, other, taken, 1, 2)

	must.Do(t, c.Close())
	must.Do(t, c.Close())
	for name, holders := range map[string]int{inSession: 0, ownLease: 0, taken: 1} {
		if view, err := other.Inspect(t.Context(), name); err != nil || view.HolderCount != holders || view.WaiterCount != 0 {
			t.Errorf("after Close: %+v, %v", view, err)
		}
	}
	for i := range locks {
		wantError(t, context.Cause(locks[i].Context()), client.ErrClosed)
		wantError(t, locks[i].Unlock(t.Context()), client.ErrClosed)
		wantError(t, receive(t, "the wait to end", waits[i]).err, client.ErrClosed)
	}
	_, err := c.Lock(t.Context(), inSession)
	wantError(t, err, client.ErrClosed)
	_, err = c.Status(t.Context())
	wantError(t, err, client.ErrClosed)
}
