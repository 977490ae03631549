package faults

import (
	"cmp"
	"slices"

	"github.com/picketlock/picket/api"
)

// explains reports whether the model, in this world of a cell, gives the
// answer that an op got.
func (w *world) explains(f *facts, cell string, o *op) bool {
	call, c := &o.Call, f.claimOf(&o.Call)
	renews := call.Renew != nil || call.Change != nil
	switch {
	case call.Acquire != nil:
		return w.explainsAcquire(c, o)
	case renews && o.refusal() == "":
		return c.holdsAt(w.position) && c.token == o.Answer.Renew.Token
	case call.Change != nil && o.refusal() == api.CodeIDReused:
		return call.Change.Seq != nil && c.holdsAt(w.position)
	case renews && o.refusal() == api.CodeBusy:
		return slices.Contains(w.waiters, c)
	case renews:
		return w.explainsEnded(c, o)
	case call.Claim != nil:
		return w.explainsClaim(c, o)
	case call.Release != nil:
		return w.explainsRelease(c, o)
	case call.Validate != nil:
		return w.explainsValidate(o)
	case call.Revoke != nil:
		return w.explainsRevoke(o)
	case call.Lock != nil:
		return o.refusal() == "" && w.explainsView(o.Answer.Lock)
	}
	return w.explainsSession(f, cell, o)
}

func (w *world) explainsAcquire(c *claim, o *op) bool {
	switch o.refusal() {
	case "":
		return c.holdsAt(w.position) && c.token == o.Answer.Acquire.Token
	case api.CodeBusy:
		return c.entered == nowhere && w.blocked(c) || w.waitedInVain(c)
	case api.CodeDeadlock:
		return c.entered == nowhere && w.mayDeadlock(c)
	}
	return w.explainsEnded(c, o)
}

func (w *world) explainsClaim(c *claim, o *op) bool {
	switch view := o.Answer.Claim; {
	case view == nil && o.Answer.Error.Reason == api.ReasonUnknown:
		return w.position < c.entered || w.waitedInVain(c)
	case view == nil:
		return w.explainsEnded(c, o)
	case view.State == api.ClaimHolding:
		return c.holdsAt(w.position) && c.token == view.Token
	default:
		queue := slices.DeleteFunc(slices.Clone(w.waiters), func(other *claim) bool { return !other.on(view.Lock) })
		return view.Position > 0 && slices.Index(queue, c) == view.Position-1
	}
}

func (w *world) waitedInVain(c *claim) bool {
	return c.granted == nowhere && c.ended <= w.position && c.reason == api.ReasonExpired
}

func (w *world) explainsEnded(c *claim, o *op) bool {
	if o.refusal() != api.CodeEnded {
		return false
	}
	switch reason := o.Answer.Error.Reason; {
	case c.entered != nowhere:
		return c.ended <= w.position && c.reason == reason
	case reason == api.ReasonSessionEnded:
		return c.session != nil && c.session.mayEndAt() <= o.Received
	default:
		return reason == api.ReasonUnknown && c.releaseSent <= o.Received
	}
}

func (w *world) explainsRelease(c *claim, o *op) bool {
	if o.refusal() != "" {
		return c.reason != api.ReasonReleased && w.explainsEnded(c, o)
	}
	refused := c.entered == nowhere
	return refused || w.waitedInVain(c) || c.ended <= w.position && c.reason == api.ReasonReleased
}

func (w *world) explainsValidate(o *op) bool {
	var strongest api.Mode
	for _, c := range w.holders {
		if c.token == o.Call.Validate.Token && c.on(o.Call.Validate.Lock) && c.holdsAt(w.position) && strongest != api.Exclusive {
			strongest = cmp.Or(c.Mode, api.Exclusive)
		}
	}
	if strongest == "" {
		return o.refusal() == api.CodeStaleToken
	}
	return o.refusal() == "" && o.Answer.Validate.Mode == strongest
}

// explainsRevoke needs the token gone. That a successful revoke is what ended
// it is for checkRevokes.
func (w *world) explainsRevoke(o *op) bool {
	gone := !slices.ContainsFunc(w.holders, func(c *claim) bool { return c.token == o.Call.Revoke.Token })
	return gone && o.Call.Revoke.Token <= w.lastToken && (o.refusal() == "" || o.refusal() == api.CodeStaleToken)
}

func (w *world) explainsView(view *api.LockView) bool {
	elsewhere := func(c *claim) bool { return !c.on(view.Name) }
	holders := slices.DeleteFunc(slices.Clone(w.holders), elsewhere)
	waiters := slices.DeleteFunc(slices.Clone(w.waiters), elsewhere)
	if len(holders) != len(view.Holders) {
		return false
	}
	for _, c := range holders {
		// The value of a live holder is for checkChanges.
		ended := c.ended <= w.position
		if !slices.ContainsFunc(view.Holders, func(h api.Holder) bool {
			return (h.Label == c.ID || c.isKey) && h.Token == c.token && c.hasPermits(h.Permits) && h.Ended == ended && (!ended || h.Value == "")
		}) {
			return false
		}
	}
	return slices.EqualFunc(waiters, view.Waiters, func(c *claim, shown api.Waiter) bool { return c.ID == shown.Label && c.hasPermits(shown.Permits) })
}

// explainsSession judges an answer about a session by its claims in one cell.
func (w *world) explainsSession(f *facts, cell string, o *op) bool {
	claims, renewal := f.sessionOf(&o.Call).claimsIn[cell], o.Answer.RenewSession
	if renewal == nil { // it is closed, or has ended
		return !slices.ContainsFunc(claims, func(c *claim) bool { return c.entered != nowhere && c.ended > w.position })
	}
	return !slices.ContainsFunc(claims, func(c *claim) bool {
		sessionOver := c.ended <= w.position && c.reason == api.ReasonSessionEnded
		return sessionOver || c.liveAt(w.position) && !slices.Contains(renewal.Claims, c.ID)
	}) && !slices.ContainsFunc(renewal.Claims, func(id string) bool {
		c := f.claims[id]
		return c == nil || c.cell() == cell && !c.liveAt(w.position)
	})
}
