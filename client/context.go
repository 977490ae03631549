package client

import "context"

// lockContext reads the clock in each call of Done and Err, so a process that
// wakes from a pause learns of its loss at once, before any timer has run.
//
// Invariant: no context that is cancelled under Client.mu is the child of a
// caller's context. That could be a lockContext, whose Done takes Client.mu, and
// cancelling a child calls its parent's Done.
type lockContext struct {
	context.Context
	lease *lease
}

func (c *lockContext) Done() <-chan struct{} {
	c.check()
	return c.Context.Done()
}

func (c *lockContext) Err() error {
	c.check()
	return c.Context.Err()
}

func (c *lockContext) check() {
	if c.lease.overdue() && c.Context.Err() == nil {
		c.lease.expire()
	}
}

// workContext is a child of the caller's context that also ends with a lock's.
// Done and Err check both, since either may be a lockContext.
type workContext struct {
	context.Context
	cancel       context.CancelCauseFunc
	caller, lock context.Context
}

func (c *workContext) Done() <-chan struct{} {
	c.check()
	return c.Context.Done()
}

func (c *workContext) Err() error {
	c.check()
	return c.Context.Err()
}

func (c *workContext) check() {
	if c.caller.Err() == nil && c.lock.Err() != nil {
		c.cancel(context.Cause(c.lock))
	}
}
