package httpapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/raft"
)

const (
	// noLeaderTimeout is how long a request is kept while no leader will take it.
	noLeaderTimeout = 3 * time.Second
	// retryPause is the time between tries if the leader seems not to change.
	retryPause = 25 * time.Millisecond
	// An attempt that a leader has had for this long before it fails was
	// parked, so the hold starts afresh.
	parkedTime = time.Second
	// acknowledgeTime is when a leader tells a follower that it has its waits.
	acknowledgeTime = parkedTime / 2
)

// answers takes a request's answers. flush says that no more are ready now,
// and acknowledge that the calls are in hand.
type answers interface {
	add(*api.Answer)
	flush()
	acknowledge()
}

// call is one call on its way to a leader.
type call struct {
	api.Call
	index  int
	waitMs int64 // as the caller asked
	// mayHaveApplied says that an attempt may have taken effect. Every call has an id by
	// then, so another attempt is safe.
	mayHaveApplied bool
	answered       bool
}

// wait returns the call's wait_ms, or nil.
func (c *call) wait() *int64 {
	switch {
	case c.Acquire != nil:
		return &c.Acquire.WaitMs
	case c.Lock != nil:
		return &c.Lock.WaitMs
	}
	return nil
}

// id returns where a call that changes something has its id, or nil for a read.
func (c *call) id() *string {
	switch {
	case c.Acquire != nil:
		return &c.Acquire.ID
	case c.OpenSession != nil:
		return &c.OpenSession.ID
	case c.Revoke != nil:
		return &c.Revoke.ID
	}
	if r := cmp.Or(c.Release, c.Renew, c.RenewSession, c.CloseSession); r != nil {
		return &r.ID
	}
	return nil
}

// execution carries the calls of one request to whichever node leads.
type execution struct {
	server *Server
	r      *request
	out    answers
	waits  waitSlots
	// heldMs is the time from the request's arrival to the present attempt.
	heldMs int64
}

// execute gives each call exactly one answer. All routes on locks come here.
func (s *Server) execute(r *request, asked []api.Call, out answers) {
	x := &execution{server: s, r: r, out: out, waits: s.waitSlots(r)}
	calls := make([]*call, len(asked))
	for i := range asked {
		calls[i] = &call{Call: asked[i], index: i}
		if err := x.prepare(calls[i]); err != nil {
			x.answer(calls[i], &api.Answer{Error: err})
		}
	}
	ctx := r.Context()
	if x.waits.inUse > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.serving, cancel)()
	}
	for _, c := range x.retryAcrossLeaders(ctx, unanswered(calls)) {
		x.answer(c, &api.Answer{Error: unavailable()})
	}
}

func unanswered(calls []*call) []*call {
	return slices.DeleteFunc(calls, func(c *call) bool { return c.answered })
}

// prepare checks a call, and fills in what the first node must.
func (x *execution) prepare(c *call) *api.Error {
	if err := c.Check(); err != nil {
		return err
	}
	if err := authorize(x.r.key, &c.Call); err != nil {
		return err
	}
	if wait := c.wait(); wait != nil && *wait > 0 {
		if err := x.waits.acquire(); err != nil {
			return err
		}
		c.waitMs = *wait
	}
	if id := c.id(); id != nil && *id == "" {
		*id = rand.Text()
	}
	if c.Revoke != nil && c.Revoke.By == "" {
		c.Revoke.By, _, _ = net.SplitHostPort(x.r.RemoteAddr)
	}
	return nil
}

// retryAcrossLeaders tries leader after leader, and returns the calls that none answered.
func (x *execution) retryAcrossLeaders(ctx context.Context, calls []*call) []*call {
	arrived := time.Now()
	for giveUp := arrived.Add(noLeaderTimeout); len(calls) > 0; {
		view, began := x.server.node.View(), time.Now()
		reached := view.Local()
		switch {
		case view.Local():
			x.runOnLeader(ctx, calls)
		case view.Leader.Name != "" && !x.r.forwarded():
			reached = x.forward(ctx, view, calls)
		}
		if calls = unanswered(calls); len(calls) == 0 || x.r.forwarded() {
			break
		}
		longest := slices.MaxFunc(calls, func(a, b *call) int { return cmp.Compare(a.waitMs, b.waitMs) }).waitMs
		if reached && time.Since(began) > parkedTime && began.Sub(arrived).Milliseconds() < longest {
			giveUp = time.Now().Add(noLeaderTimeout)
		}
		x.out.flush()
		if !awaitRetry(ctx, view, giveUp) {
			break
		}
		// The caller sent the request before it arrived, so the time held is
		// safe to add to a lease that counts from the next attempt.
		x.heldMs = time.Since(arrived).Milliseconds()
		for _, c := range calls {
			if c.waitMs > 0 {
				*c.wait() = max(c.waitMs-x.heldMs, 0)
			}
		}
	}
	return calls
}

// awaitRetry reports whether to try again, once that may have become useful.
func awaitRetry(ctx context.Context, tried *raft.View, giveUp time.Time) bool {
	pause := time.Until(giveUp)
	if pause <= 0 {
		return false
	}
	if tried.Leader.Name != "" {
		pause = min(pause, retryPause)
	}
	select {
	case <-tried.Current.Done():
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (x *execution) answer(c *call, a *api.Answer) {
	c.answered, a.Index = true, c.index
	if c.waitMs > 0 {
		x.waits.release()
	}
	switch {
	case a.Acquire != nil:
		a.Acquire.LeaseMs += x.heldMs
	case a.Renew != nil:
		a.Renew.LeaseMs += x.heldMs
	case a.OpenSession != nil:
		a.OpenSession.LeaseMs += x.heldMs
	case a.RenewSession != nil:
		a.RenewSession.LeaseMs += x.heldMs
	case a.Error != nil && c.mayHaveApplied && c.id() != nil && (a.Error.Code == api.CodeUnavailable || a.Error.Code == api.CodeOverloaded):
		// Those two promise that nothing was done.
		a.Error = &api.Error{Code: api.CodeOutcomeUnknown, ID: *c.id(),
			Message: "the leader was lost, or this node is stopping, and the request may have taken effect; send it again, to any node, with this id"}
	}
	x.server.count(x.r, &c.Call, a.Error)
	x.out.add(a)
}
