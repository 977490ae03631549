package client

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/millis"
)

// Extend renews the lock with a new TTL, which later renewals keep. The lock
// must have a lease of its own, as [TTL] gives it. [Lock.Deadline] never moves
// back, so a shorter TTL counts only once the present lease has passed.
func (l *Lock) Extend(ctx context.Context, ttl time.Duration) error {
	if l.claim.lease.session {
		return invalid("ttl_ms", "cannot be set on a lock that shares the client's lease: take it with the TTL option")
	}
	return l.change(ctx, api.RenewRequest{TTLMs: new(millis.RoundUp(ttl))})
}

// SetValue replaces the published value, under the same token. An empty string
// clears it.
func (l *Lock) SetValue(ctx context.Context, value string) error {
	return l.change(ctx, api.RenewRequest{Value: &value})
}

func (l *Lock) change(ctx context.Context, request api.RenewRequest) error {
	cl, c := l.claim, l.claim.lease.client
	request.ID = cl.id
	if err := (&api.Call{Change: &request}).Check(); err != nil {
		return refused(err)
	}
	op := c.operation(ctx, 0)
	op.life = l.Context()
	turn, err := cl.awaitTurn(&op)
	if err != nil {
		return err
	}
	defer signal(turn)

	renewal, err := op.change(request, cl.nextSeq)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch refusal := detailOf(err); {
	case refusal.Code == api.CodeEnded:
		cl.loseLocked(lost(refusal.Reason, refusal.Message))
	case err != nil:
		return err
	case cl.lease.session:
		cl.seq = max(cl.seq, renewal.Seq)
	default:
		cl.lease.renewedLocked(op.sent, renewal)
		signal(cl.lease.retime)
	}
	return context.Cause(l.ctx.Context)
}

// awaitTurn lets a claim's changes go one at a time. The caller must signal turn
// when its change is over.
func (cl *claim) awaitTurn(op *operation) (turn chan struct{}, err error) {
	c := cl.lease.client
	c.mu.Lock()
	if cl.turn == nil {
		cl.turn = make(chan struct{}, 1)
		signal(cl.turn)
	}
	c.mu.Unlock()
	return cl.turn, op.await(cl.turn, never)
}

// nextSeq returns the number after the last that the cluster is known to have
// applied. taken is such a number, or zero.
//
// Invariant: no number is skipped, not even that of a change which failed. Such a
// change may yet arrive, and with a higher number it would undo a newer one.
func (cl *claim) nextSeq(taken uint64) uint64 {
	cl.lease.client.mu.Lock()
	defer cl.lease.client.mu.Unlock()
	cl.seq = max(cl.seq, taken)
	return cl.seq + 1
}

// Update is [Client.Renew] that also changes the claim. It takes the options
// [TTL], as for [Lock.Extend], and [Value], as for [Lock.SetValue].
func (c *Client) Update(ctx context.Context, id string, opts ...Option) (api.Renewal, error) {
	request, err := changeOf(id, opts)
	if err != nil {
		return api.Renewal{}, err
	}
	if request.TTLMs == nil && request.Value == nil {
		return c.Renew(ctx, id)
	}
	op := c.operation(ctx, 0)
	// A cluster too old for this read refuses the change too, in words that fit.
	view, err := c.Claim(ctx, id)
	if err != nil && !errors.Is(err, ErrInvalid) {
		return api.Renewal{}, err
	}
	renewal, err := op.change(request, func(taken uint64) uint64 { return max(view.Seq, taken) + 1 })
	if err != nil {
		return api.Renewal{}, err
	}
	op.countFromCall(&renewal.LeaseMs, renewal.MaxHoldLeftMs)
	return *renewal, nil
}

func changeOf(id string, opts []Option) (api.RenewRequest, error) {
	var o options
	for _, apply := range opts {
		apply(&o)
	}
	request := api.RenewRequest{ID: id, TTLMs: o.request.TTLMs}
	if o.hasValue {
		request.Value = new(o.request.Value)
	}
	o.request.TTLMs, o.request.Value, o.hasValue = nil, "", false
	if !reflect.ValueOf(o).IsZero() {
		return request, invalid("opts", "may be only TTL and Value: nothing else of a claim can change")
	}
	if err := (&api.Call{Change: &request}).Check(); err != nil {
		return request, refused(err)
	}
	return request, nil
}

// change numbers a change and sends it until the cluster has applied it.
//
// Invariant: a change gets a new number only if it surely was not applied under
// the last. Otherwise it could overwrite a later change by another process.
func (op *operation) change(request api.RenewRequest, nextSeq func(taken uint64) uint64) (*api.Renewal, error) {
	for taken := uint64(0); ; {
		numbered, seq := request, nextSeq(taken)
		numbered.Seq, op.mayHaveApplied = &seq, false
		answer, err := op.do(api.Call{Change: &numbered})
		switch refusal := detailOf(err); {
		case refusal.Code == api.CodeIDReused && refusal.Field == "seq":
			taken = seq
		case err != nil:
			return nil, err
		case answer.Renew.Seq <= seq:
			return answer.Renew, nil
		case op.mayHaveApplied:
			return nil, refused(&api.Error{Code: api.CodeOutcomeUnknown, Message: "a reply was lost, and another process has changed the claim too; this change may not have been applied"})
		default:
			taken = answer.Renew.Seq
		}
	}
}
