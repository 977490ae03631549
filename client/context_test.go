package client

import (
	"context"
	"errors"
	"testing"
	"time"
)

// pausedLock is a lock as a process finds it on waking: past its deadline,
// with a timer that has not run yet.
func pausedLock(t *testing.T) *Lock {
	c, err := New(Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.router.close)
	c.mu.Lock()
	defer c.mu.Unlock()
	l, cl := c.newLeaseLocked("id", time.Hour), &claim{id: "id"}
	l.addLocked(cl)
	l.extendLocked(l.client.now(), time.Hour.Milliseconds())
	lock, err := cl.newLockLocked(t.Context(), 1)
	if err != nil {
		t.Fatal(err)
	}
	l.deadline.Store(int64(c.now()))
	return lock
}

func TestPausedHolderLearnsAtOnce(t *testing.T) {
	if ctx := pausedLock(t).Context(); ctx.Err() == nil || !errors.Is(context.Cause(ctx), ErrLost) {
		t.Errorf("Err is %v, with cause %v", ctx.Err(), context.Cause(ctx))
	}
	select {
	case <-pausedLock(t).Context().Done():
	default:
		t.Error("Done is not closed")
	}
}

func TestLateRenewalRevivesNothing(t *testing.T) {
	lock := pausedLock(t)
	l := lock.claim.lease
	l.client.mu.Lock()
	l.extendLocked(l.client.now(), time.Hour.Milliseconds())
	l.client.mu.Unlock()
	if err := context.Cause(lock.Context()); !errors.Is(err, ErrLost) {
		t.Errorf("the cause is %v", err)
	}
}

// A suspend moves the clock on, and leaves every timer as far off as it was.
func TestSuspendedHolderIsToldWithoutAsking(t *testing.T) {
	t.Parallel()
	select {
	case <-pausedLock(t).ctx.Context.Done():
	case <-time.After(time.Minute):
		t.Error("the context did not end")
	}
}
