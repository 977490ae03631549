package client

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
)

// acquisition is one call of Lock or Acquire. It may make several claims,
// one after another, since an outage can end a claim that waits.
type acquisition struct {
	operation
	client *Client
	*options
	chosenID bool

	// These describe the latest claim.
	claim *claim
	grant api.Grant
}

func (c *Client) acquisition(ctx context.Context, o *options) acquisition {
	a := acquisition{operation: c.operation(ctx, o.wait), client: c, options: o, chosenID: o.request.ID != ""}
	a.unbatched = a.chosenID
	return a
}

func (c *Client) lock(ctx context.Context, o *options) (lock *Lock, err error) {
	a := c.acquisition(ctx, o)
	err = a.run(func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		l := a.claim.lease
		if !l.session {
			l.extendLocked(a.sent, a.grant.LeaseMs)
		}
		if lock, err = a.claim.newLockLocked(ctx, a.grant.Token); err == nil && !l.session {
			c.router.spawn(l.renewLoop)
		}
		return err
	})
	return lock, err
}

// run makes claims until one is granted and accept has taken it.
func (a *acquisition) run(accept func() error) error {
	if err := a.client.beginAcquire(); err != nil {
		return err
	}
	defer a.client.acquiring.Done()
	for {
		a.life, a.mayHaveApplied = a.client.life, false
		if err := a.stopReason(); err != nil {
			return err
		}
		began := a.router.now()
		err := a.claimOnce()
		if err == nil {
			if err = accept(); err == nil {
				return nil
			}
		}
		a.withdraw(err)
		if !a.shouldRequeue(err, a.router.now()-began) {
			return err
		}
		if err := a.pauseAfterLoss(err); err != nil {
			return err
		}
	}
}

// claimOnce makes one claim, and waits for its grant.
func (a *acquisition) claimOnce() error {
	request := a.request // a copy, since a batcher may still be reading the last
	if !a.chosenID {
		request.ID = rand.Text()
	}
	a.register(&request)
	l := a.claim.lease
	a.life = l.life
	if l.session {
		request.Session = l.id
		if err := a.awaitSession(l); err != nil {
			return err
		}
	}
	if a.onWait != nil && a.wait > 0 {
		defer a.client.reportWaits(request.ID, a.onWait)()
	}
	request.WaitMs = millis.RoundUp(a.waitLeft())
	answer, err := a.do(api.Call{Acquire: &request})
	if err != nil {
		if busy := detailOf(err); a.mayHaveApplied && len(busy.Holders) > 0 {
			// The message for a repeat speaks of ids, which the caller never saw.
			return refused(heldBy(*busy))
		}
		return err
	}
	a.grant, a.mayHaveApplied = *answer.Acquire, true
	if !l.session {
		return a.refresh()
	}
	return nil
}

func (a *acquisition) register(request *api.AcquireRequest) {
	c := a.client
	a.claim = &claim{id: request.ID, owner: request.Owner, names: max(len(request.Locks), 1)}
	if request.Session != "" {
		c.join(a.claim)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.newLeaseLocked(request.ID, millis.Duration(*request.TTLMs))
	if a.chosenID { // the claim may exist already, with another TTL
		l.ttl, l.ttlUnknown = 0, true
	}
	l.addLocked(a.claim)
}

func (a *acquisition) awaitSession(l *lease) error {
	select {
	case <-l.opened:
	default:
		a.sent = a.router.now()
		if err := a.await(l.opened, never); err != nil {
			return err
		}
	}
	if a.claim.owner != "" {
		return a.client.awaitOwner(&a.operation, a.claim.owner)
	}
	return nil
}

// refresh renews a claim's own lease if less than two thirds of its TTL is left,
// as after a repeat or a slow reply.
func (a *acquisition) refresh() error {
	c, l, g := a.client, a.claim.lease, &a.grant
	length := millis.Duration(g.LeaseMs)
	c.mu.Lock()
	l.learnTermsLocked(a.sent, g.LeaseMs, g.TTLMs, g.MaxHoldLeftMs)
	if limit := a.request.MaxHoldMs; g.TTLMs == 0 && !a.chosenID && limit != nil && *limit <= *a.request.TTLMs {
		l.reachMaxHoldLocked(a.sent, g.LeaseMs) // which an older node does not report
	}
	enough := !l.ttlUnknown && a.sent+length-length/c.driftShare-c.now() > l.spanLocked()*2/3
	c.mu.Unlock()
	if enough {
		return nil
	}
	op := c.operation(a.ctx, 0)
	op.life, op.track, op.leaseEnd = a.life, leaseTrack, a.sent+length
	answer, err := op.do(api.Call{Renew: &api.IDRequest{ID: a.claim.id}})
	if err != nil {
		return err
	}
	r := answer.Renew
	a.sent, g.LeaseMs, g.TTLMs, g.MaxHoldLeftMs = op.sent, r.LeaseMs, r.TTLMs, r.MaxHoldLeftMs
	c.mu.Lock()
	defer c.mu.Unlock()
	l.learnLocked(op.sent, r)
	return nil
}

// withdraw makes sure that a claim which failed with err holds nothing.
//
// Invariant: a claim that may exist in the cluster is released, unless the
// caller chose its id. The release also shuts out an acquire still on its way.
func (a *acquisition) withdraw(err error) {
	l := a.claim.lease
	if refusal := detailOf(err); l.session && refusal.Reason == api.ReasonSessionEnded {
		l.end(l.lossOf(refusal))
	}
	if a.mayHaveApplied && !a.chosenID && !errors.Is(err, ErrBusy) && !errors.Is(err, ErrDeadlock) {
		a.claim.releaseInBackground()
	} else {
		a.claim.remove()
	}
}

// shouldRequeue reports whether a claim failed for a reason that a new claim
// overcomes: it expired in an outage, or reached the longest wait that one claim
// can have.
func (a *acquisition) shouldRequeue(err error, lasted time.Duration) bool {
	if a.chosenID || a.ctx.Err() != nil {
		return false
	}
	switch refusal := detailOf(err); refusal.Code {
	case api.CodeEnded:
		return a.claim.lease.session && a.claim.lease.life.Err() != nil || errors.Is(err, errClusterChanged) ||
			refusal.Reason == api.ReasonAbandoned || refusal.Reason == api.ReasonExpired
	case api.CodeBusy:
		return lasted > api.MaxDuration-api.MaxDuration/slewedDriftShare && a.waitLeft() > 0
	}
	return false
}

func (a *acquisition) pauseAfterLoss(loss error) error {
	a.life, a.last = a.client.life, errors.New(loss.Error()) // the caller has lost no lock
	return a.pause(maxBackoff)
}
