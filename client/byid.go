package client

import (
	"context"

	"github.com/picketlock/picket/api"
)

// Acquire waits for a lock as [Client.Lock] does, but hands the claim over: it
// has a lease of its own, which the client neither renews nor releases. Pass
// its id to [Client.Renew], [Client.Attach] or [Client.Release], in this
// process or another. LeaseMs and MaxHoldLeftMs count from the moment that
// Acquire was called.
func (c *Client) Acquire(ctx context.Context, name string, opts ...Option) (api.Grant, error) {
	o, err := c.claimOptions(name, opts, true)
	if err != nil {
		return api.Grant{}, err
	}
	a := c.acquisition(ctx, o)
	if err := a.run(func() error { a.claim.remove(); return nil }); err != nil {
		return api.Grant{}, err
	}
	a.countFromCall(&a.grant.LeaseMs, a.grant.MaxHoldLeftMs)
	return a.grant, nil
}

// Renew extends a claim's lease once. LeaseMs and MaxHoldLeftMs count from the
// moment that Renew was called. It returns [ErrLost] if the claim has ended, and
// [ErrBusy] if it still waits.
func (c *Client) Renew(ctx context.Context, id string) (api.Renewal, error) {
	op := c.operation(ctx, 0)
	renewal, err := renewOnce(&op, id)
	if err == nil {
		op.countFromCall(&renewal.LeaseMs, renewal.MaxHoldLeftMs)
	}
	return renewal, err
}

// countFromCall makes a reply's times count from the start of the call, which
// the caller can know, instead of from the attempt that was answered.
func (op *operation) countFromCall(leaseMs, maxHoldLeftMs *int64) {
	delay := (op.sent - op.began).Milliseconds()
	if *leaseMs += delay; maxHoldLeftMs != nil {
		*maxHoldLeftMs += delay
	}
}

func renewOnce(op *operation, id string) (api.Renewal, error) {
	call := api.Call{Renew: &api.IDRequest{ID: id}}
	if err := call.Check(); err != nil {
		return api.Renewal{}, refused(err)
	}
	op.track = leaseTrack
	answer, err := op.do(call)
	if err != nil {
		return api.Renewal{}, err
	}
	return *answer.Renew, nil
}

// Attach renews a claim that is already held, and keeps renewing it. The claim
// is only borrowed: [Lock.Unlock] releases it, but [Client.Close] does not.
func (c *Client) Attach(ctx context.Context, id string) (*Lock, error) {
	op, epoch := c.operation(ctx, 0), c.currentEpoch()
	renewal, err := renewOnce(&op, id)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if epoch != c.epoch {
		return nil, lost(api.ReasonUnknown, errClusterChanged.Error())
	}
	l := c.newLeaseLocked(id, 0)
	l.borrowed, l.ttlUnknown = true, true
	l.renewedLocked(op.sent, &renewal)
	if !l.aliveLocked() {
		return nil, context.Cause(l.life)
	}
	cl := &claim{id: id, seq: renewal.Seq}
	l.addLocked(cl)
	c.router.spawn(l.renewLoop)
	return cl.newLockLocked(ctx, renewal.Token)
}

// Release ends a claim, or its wait. It may be repeated. It returns [ErrLost]
// if the claim had been lost, or is not known. If this client has a [Lock] for
// the claim, its context ends first, with [ErrLost].
func (c *Client) Release(ctx context.Context, id string) error {
	endHandles := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.endHandlesLocked(id, nil)
	}
	endHandles()
	defer endHandles() // one that an Attach made meanwhile
	_, err := c.call(ctx, api.Call{Release: &api.IDRequest{ID: id}})
	return err
}
