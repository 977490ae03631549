package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// Lock is a claim that was granted. The client renews it until it is unlocked
// or lost. It is safe for concurrent use.
type Lock struct {
	claim  *claim
	token  uint64
	ctx    lockContext
	cancel context.CancelCauseFunc

	unlockOnce sync.Once
	unlockErr  error
}

// Lock waits for the named lock until ctx ends. Once it has returned, ctx has
// no hold on the lock: call [Lock.Unlock].
//
// If it fails, the caller holds nothing: a grant that crosses a cancellation
// is released in the background. If the client's lease is lost during the
// wait, Lock queues again under a new one.
func (c *Client) Lock(ctx context.Context, name string, opts ...Option) (*Lock, error) {
	o, err := c.claimOptions(name, opts, false)
	if err != nil {
		return nil, err
	}
	return c.lock(ctx, o)
}

// TryLock is [Client.Lock] with no wait. If the lock is taken it returns
// [ErrBusy], in an error that says who holds it.
func (c *Client) TryLock(ctx context.Context, name string, opts ...Option) (*Lock, error) {
	o, err := c.claimOptions(name, opts, false)
	if err != nil {
		return nil, err
	}
	o.wait = 0
	return c.lock(ctx, o)
}

// Do waits for the lock, calls work, and unlocks, even if work panics. The
// context of work ends when ctx does or the lock is lost. The error joins that
// of work with that of [Lock.Unlock].
func (c *Client) Do(ctx context.Context, name string, work func(ctx context.Context, token uint64) error, opts ...Option) (err error) {
	lock, err := c.Lock(ctx, name, opts...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock(ctx)) }()
	both, cancel := context.WithCancelCause(ctx)
	defer cancel(ErrUnlocked)
	guarded := &workContext{Context: both, cancel: cancel, caller: ctx, lock: lock.Context()}
	defer context.AfterFunc(guarded.lock, guarded.check)()
	return work(guarded, lock.token)
}

// Token is the grant's fencing token. Send it with each request to the
// resource that the lock guards.
func (l *Lock) Token() uint64 { return l.token }

// ID is the claim's id. Whoever has it, and the same API key, can renew and
// release the claim, so keep it out of logs.
func (l *Lock) ID() string { return l.claim.id }

// Context ends when the lock can no longer be relied on: before its lease
// does, even if the network is silent, and within a third of the TTL after a
// revoke. [context.Cause] then matches [ErrLost], [ErrUnlocked] or
// [ErrClosed]. It has the values of the context that took the lock.
func (l *Lock) Context() context.Context { return &l.ctx }

// Deadline returns the time at which [Lock.Context] will end unless a renewal
// gets through, and a channel that is closed when that time or [Lock.TTL] has
// changed. It is for work that needs notice to stop. The time can also come
// earlier, if Go's clock is slewed or the machine was suspended.
func (l *Lock) Deadline() (deadline time.Time, moved <-chan struct{}) {
	lease := l.claim.lease
	lease.client.mu.Lock()
	defer lease.client.mu.Unlock()
	if l.ctx.Context.Err() != nil {
		return lease.client.timeOf(min(lease.client.now(), instant(lease.deadline.Load()))), nil
	}
	deadline = lease.client.timeOf(instant(lease.deadline.Load()))
	if lease.moved == nil {
		lease.moved, lease.told = make(chan struct{}), deadline
	}
	return deadline, lease.moved
}

// TTL is the length of the lock's lease, as the cluster last reported it.
// Whoever has the claim's id can change it.
func (l *Lock) TTL() time.Duration {
	lease := l.claim.lease
	lease.client.mu.Lock()
	defer lease.client.mu.Unlock()
	return lease.ttl
}

// DeadlineCause returns the error with which [Lock.Context] has ended, or would
// end if [Lock.Deadline] passed now. It says whether the limit is a maximum
// hold, and otherwise why renewals are failing, if they are. It is for work that
// stops ahead of the deadline, and must say why.
func (l *Lock) DeadlineCause() error {
	lease := l.claim.lease
	lease.client.mu.Lock()
	defer lease.client.mu.Unlock()
	return cmp.Or(context.Cause(l.ctx.Context), lease.expiredLocked())
}

// newLockLocked makes the handle of a granted claim.
func (cl *claim) newLockLocked(ctx context.Context, token uint64) (*Lock, error) {
	if !cl.lease.aliveLocked() {
		return nil, context.Cause(cl.lease.life)
	}
	l := &Lock{claim: cl, token: token, ctx: lockContext{lease: cl.lease}}
	l.ctx.Context, l.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	cl.lock, cl.heldAt = l, cl.lease.client.now()
	return l, nil
}
