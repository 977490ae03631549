package client

import (
	"context"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
)

// Acquire waits for a lock as [Client.Lock] does, but hands the claim over: it
// has a lease of its own, which the client neither renews nor releases. Pass
// its id to [Client.Renew], [Client.Attach] or [Client.Release], in this
// process or another. LeaseMs counts from the moment that Acquire was called.
func (c *Client) Acquire(ctx context.Context, name string, opts ...Option) (api.Grant, error) {
	o, err := c.claimOptions(name, opts, true)
	if err != nil {
		return api.Grant{}, err
	}
	a := c.acquisition(ctx, o)
	if err := a.run(func() error { a.claim.remove(); return nil }); err != nil {
		return api.Grant{}, err
	}
	a.grant.LeaseMs += (a.sent - a.began).Milliseconds()
	return a.grant, nil
}

// Renew extends a claim's lease once. LeaseMs counts from the moment that Renew
// was called. It returns [ErrLost] if the claim has ended, and [ErrBusy] if it
// still waits.
func (c *Client) Renew(ctx context.Context, id string) (api.Renewal, error) {
	op := c.operation(ctx, 0)
	renewal, err := renewOnce(&op, id)
	if err == nil {
		renewal.LeaseMs += (op.sent - op.began).Milliseconds()
	}
	return renewal, err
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
	// The cluster does not tell the TTL. The lease is that, plus any time for
	// which the request was held, so it is at least the part still to come.
	l := c.newLeaseLocked(id, max(op.sent+millis.Duration(renewal.LeaseMs)-c.now(), 0))
	l.borrowed = true
	l.extendLocked(op.sent, renewal.LeaseMs)
	if !l.aliveLocked() {
		return nil, context.Cause(l.life)
	}
	cl := &claim{id: id}
	l.addLocked(cl)
	c.router.spawn(l.renewLoop)
	return cl.newLockLocked(ctx, renewal.Token)
}

// Release ends a claim, or its wait. It may be repeated. It returns [ErrLost]
// if the claim had been lost, or is not known.
func (c *Client) Release(ctx context.Context, id string) error {
	_, err := c.call(ctx, api.Call{Release: &api.IDRequest{ID: id}})
	return err
}
