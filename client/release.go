package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketlock/picket/api"
)

// backgroundReleaseTimeout is the least time for which a release is tried in the
// background. After that the lease has run out or, if it is a session that
// lives on, its renewals find the claim.
const backgroundReleaseTimeout = time.Minute

// Unlock ends the lock's context, and then releases the lock. It returns
// [ErrLost] if the lock had been lost, so that the work may have been
// unprotected. Calling it again repeats the first result.
//
// It works with a context that has ended: ctx cannot stop it in its first 3 s.
// If it fails with [ErrUnavailable], the client goes on trying in the
// background, and there is nothing more for the caller to do.
func (l *Lock) Unlock(ctx context.Context) error {
	l.unlockOnce.Do(func() { l.unlockErr = l.unlock(ctx) })
	return l.unlockErr
}

func (l *Lock) unlock(ctx context.Context) error {
	cl, c := l.claim, l.claim.lease.client
	c.mu.Lock()
	// Invariant: the context ends before the release is sent, so no work runs
	// under a lock that another caller may already have.
	cl.lease.aliveLocked() // ends the context if the lease is overdue
	loss := context.Cause(l.ctx.Context)
	l.cancel(ErrUnlocked)
	if !cl.lease.session {
		cl.lease.endLocked(ErrUnlocked)
	}
	c.endHandlesLocked(cl.id, cl)
	c.mu.Unlock()
	if loss != nil {
		cl.releaseInBackground()
		return loss
	}

	op := c.operation(ctx, 0)
	op.ignoreCancelUntil = op.began + releaseTimeout
	_, err := op.do(api.Call{Release: &api.IDRequest{ID: cl.id}})
	if err != nil && !errors.Is(err, ErrLost) {
		cl.releaseInBackground()
		return fmt.Errorf("the release is not confirmed yet: %w", err)
	}
	cl.remove()
	if err == nil {
		return nil
	}
	refusal := detailOf(err)
	if (refusal.Reason == api.ReasonExpired || refusal.Reason == api.ReasonMaxHold) && cl.lease.overdue() {
		return nil // it expired while the release was in flight, after the work had ended
	}
	return lost(refusal.Reason, refusal.Message)
}

// endHandlesLocked ends the handles of a claim that is about to be released by
// other means than their own Unlock. The cluster answers a second release with
// success, so their holders would not otherwise learn of it.
func (c *Client) endHandlesLocked(id string, except *claim) {
	for _, cl := range c.claims[id] {
		if cl != except {
			cl.loseLocked(lost(api.ReasonReleased, "it was released by its id"))
		}
	}
}

// releaseInBackground releases a claim in the background.
func (cl *claim) releaseInBackground() {
	cl.lease.client.mu.Lock()
	defer cl.lease.client.mu.Unlock()
	cl.releaseInBackgroundLocked()
}

func (cl *claim) releaseInBackgroundLocked() {
	c := cl.lease.client
	cl.removed = make(chan struct{})
	if c.life.Err() != nil {
		return // Close releases it
	}
	c.releasing[cl] = struct{}{}
	op := c.operation(context.Background(), 0)
	op.outageTimeout = max(backgroundReleaseTimeout, cl.lease.ttl)
	c.router.spawn(func() {
		if _, err := op.do(api.Call{Release: &api.IDRequest{ID: cl.id}}); !errors.Is(err, ErrClosed) {
			cl.remove()
		}
	})
}

// awaitOwner waits until the claims that an owner gave up are gone. Otherwise
// the cluster could refuse the new claim as the owner's second wait, or grant it
// as a re-entry of a lock that is being released.
func (c *Client) awaitOwner(op *operation, owner string) error {
	var pending []chan struct{}
	c.mu.Lock()
	for cl := range c.releasing {
		if cl.owner == owner {
			pending = append(pending, cl.removed)
		}
	}
	c.mu.Unlock()
	for _, removed := range pending {
		if err := op.await(removed, never); err != nil {
			return err
		}
	}
	return nil
}
