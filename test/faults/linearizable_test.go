package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/picketlock/picket/api"
)

// Much of what a lock does is in no answer: a lease runs out, a waiter joins a
// queue, an acquire whose reply was lost is granted. A search over all of that
// would never end, so the cluster's events propose the steps, and are not
// believed. The model must allow each step, and a step may come no sooner than
// a caller gave cause for it. hasOrder then looks for one order of steps and
// answers that agrees with real time, and Porcupine checks its verdict. A call whose
// outcome is unknown has no answer to explain, and is a cause from the moment that
// it was sent.

const (
	checkTimeout = 2 * time.Minute
	// Porcupine's time is exponential in the answers that overlap, so it may give up.
	crossCheckTimeout = 5 * time.Second
	abandonAfter      = 5 * time.Second
	// rounding allows for waits and holds that lose a fraction of a
	// millisecond each time that they are passed on.
	rounding = 10 * time.Millisecond
)

// cell is the part of a history that touches one folder of locks.
type cell struct {
	name       string
	last       *world
	notBefore  time.Duration // of the last step
	operations []porcupine.Operation
}

// step is an event, and the worlds on either side of it.
type step struct {
	from, to *world
	event    *api.Event
}

// cells is a history, split by cell.
type cells map[string]*cell

func (cs cells) named(name string) *cell {
	if cs[name] == nil {
		cs[name] = &cell{name: name, last: &world{}}
	}
	return cs[name]
}

// replay runs the events through the model, which gives each claim its fate.
func replay(f *facts, events []sighting) (cells, error) {
	labelKeyEvents(f, events)
	for _, s := range events {
		// MinHoldLeftMs alone would miss what is under a millisecond.
		if c := f.claims[s.Event.Label]; c != nil && (s.Event.MinHoldLeftMs > 0 || s.Event.Type == api.EventFreed) {
			c.lingers = true
		}
	}
	cs := cells{}
	for i := range events {
		e, seen := &events[i].Event, events[i].Seen
		c := f.claims[e.Label]
		if c == nil && e.Revision == uint64(i+1) && unmodelled(e) {
			continue
		}
		if c == nil || e.Revision != uint64(i+1) {
			return nil, violated("model", "event %d is out of sequence, or of a claim that nobody made: %s", i+1, compact(e))
		}
		cl := cs.named(c.cell())
		next, err := cl.last.step(c, e)
		if err != nil {
			return nil, violated("model", "%v: %s after %v", err, compact(e), cl.last)
		}
		cause := f.cause(c, e)
		if cause > seen {
			return nil, violated("model", "seen at %v, but nothing allows it before %v: %s", seen, cause, compact(e))
		}
		cl.notBefore = max(cl.notBefore, cause)
		cl.add(&step{cl.last, next, e}, cl.notBefore, seen)
		cl.last = next
	}
	return cs, nil
}

// unmodelled reports whether an event is of a flood's lock or of a Redis counter.
func unmodelled(e *api.Event) bool {
	return len(e.Locks) == 1 && (strings.HasPrefix(e.Locks[0], floodPrefix) || strings.HasPrefix(e.Locks[0], counterPrefix))
}

// cause returns the earliest time at which the promises allow an event.
func (f *facts) cause(c *claim, e *api.Event) time.Duration {
	at := c.sent
	switch {
	case e.Type == api.EventQueued || e.Type == api.EventGranted:
		return at
	case e.Type == api.EventUpdated && c.updates > len(c.valuesSent):
		return never
	case e.Type == api.EventUpdated:
		return c.valuesSent[c.updates-1]
	case e.Reason == api.ReasonRevoked:
		return f.mayBeRevokedAt(c.token)
	case e.Type == api.EventFreed || e.Type == api.EventEnded && c.MinHoldMs > 0 && !c.lingers:
		at += millis(c.MinHoldMs) - rounding
	}
	switch {
	case e.Type == api.EventFreed:
		return at
	case e.Reason == api.ReasonReleased:
		return max(at, c.releaseSent)
	case e.Reason == api.ReasonExpired && e.Type == api.EventLeft:
		return c.waitEnds - rounding
	case e.Reason == api.ReasonExpired && c.session == nil:
		return max(at, c.ownLease)
	case e.Reason == api.ReasonMaxHold && c.MaxHoldMs != nil:
		return max(at, c.ownLease, c.sent+millis(*c.MaxHoldMs))
	case e.Reason == api.ReasonAbandoned && c.session == nil:
		return at + abandonAfter
	case e.SessionReason == api.ReasonExpired && c.session != nil:
		return max(at, c.session.safeUntil)
	case e.SessionReason == api.ReasonReleased && c.session != nil:
		return max(at, c.session.closeSent)
	}
	return never
}

// add takes a *step or an *op.
func (cl *cell) add(input any, from, to time.Duration) {
	cl.operations = append(cl.operations, porcupine.Operation{Input: input, Call: int64(from), Return: int64(to)})
}

// addAnswers files each answered op under the cells that it speaks of.
func (cs cells) addAnswers(f *facts, ops []*op) {
	for _, o := range ops {
		call, c := &o.Call, f.claimOf(&o.Call)
		switch {
		case o.Answer == nil:
		case call.Acquire != nil && (o.refusal() == api.CodeBusy || o.refusal() == api.CodeDeadlock):
			// It may repeat the refusal of an earlier attempt.
			cs.named(c.cell()).add(o, c.sent, o.Received)
		case c != nil:
			cs.named(c.cell()).add(o, o.Sent, o.Received)
		case call.Validate != nil:
			cs.named(cellOf(call.Validate.Lock)).add(o, o.Sent, o.Received)
		case call.Revoke != nil:
			cs.named(cellOf(call.Revoke.Lock)).add(o, o.Sent, o.Received)
		case call.Lock != nil:
			cs.named(cellOf(call.Lock.Name)).add(o, o.Sent, o.Received)
		case call.RenewSession != nil || call.CloseSession != nil:
			for name := range f.sessionOf(call).claimsIn {
				cs.named(name).add(o, o.Sent, o.Received)
			}
		}
	}
}

func (cl *cell) model(f *facts) porcupine.Model {
	start := &world{}
	return porcupine.Model{
		Init: func() any { return start },
		Step: func(state, input, _ any) (bool, any) {
			w := state.(*world)
			if s, ok := input.(*step); ok {
				return s.from.position == w.position, s.to
			}
			return w.explains(f, cl.name, input.(*op)), w
		},
		DescribeOperation: func(input, _ any) string {
			if s, ok := input.(*step); ok {
				return fmt.Sprintf("step %d: %s %s %s", s.to.position, s.event.Label, s.event.Type, s.event.Reason)
			}
			return compact(input)
		},
		DescribeState: func(state any) string { return state.(*world).String() },
	}
}

// checkLinearizable returns the first cell that fails, for its picture.
func checkLinearizable(f *facts, h *history) (*cell, error) {
	cs, err := replay(f, h.events)
	if err != nil {
		return nil, err
	}
	cs.addAnswers(f, h.ops)
	for _, name := range slices.Sorted(maps.Keys(cs)) {
		cl := cs[name]
		if !cl.hasOrder(f) {
			return cl, violated("linearizable", "no order of the %d steps and answers of %s agrees with real time", len(cl.operations), name)
		}
		if porcupine.CheckOperationsTimeout(cl.model(f), cl.operations, crossCheckTimeout) == porcupine.Illegal {
			return cl, fmt.Errorf("hasOrder accepts %s, and Porcupine does not", name)
		}
	}
	// The last release has no changes, and its answers give no TTL.
	sinceSwitch := slices.DeleteFunc(slices.Clone(h.ops), func(o *op) bool { return o.Sent < h.switched })
	return nil, errors.Join(checkRevokes(h), checkChanges(f, sinceSwitch))
}

// checkRevokes finds a revoke that succeeded and ended nothing.
func checkRevokes(h *history) error {
	revoked := map[uint64]bool{}
	for _, s := range h.events {
		if s.Event.Reason == api.ReasonRevoked {
			revoked[s.Event.Token] = true
		}
	}
	for _, o := range h.ops {
		if o.Answer != nil && o.Answer.Revoke != nil && !revoked[o.Call.Revoke.Token] {
			return violated("model", "nothing was revoked by %s", compact(o))
		}
	}
	return nil
}

// draw writes Porcupine's picture, and returns the first operation that the
// longest order it found leaves out.
func (cl *cell) draw(f *facts, file string) (string, error) {
	// The picture has a row for each client, whose operations must not overlap.
	slices.SortStableFunc(cl.operations, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	var rows []int64
	for i := range cl.operations {
		o := &cl.operations[i]
		if o.ClientId = slices.IndexFunc(rows, func(end int64) bool { return end < o.Call }); o.ClientId < 0 {
			o.ClientId, rows = len(rows), append(rows, 0)
		}
		rows[o.ClientId] = o.Return
	}
	model := cl.model(f)
	_, info := porcupine.CheckOperationsVerbose(model, cl.operations, checkTimeout)
	placed := map[int]bool{}
	for _, order := range info.PartialLinearizations()[0] {
		for _, i := range order {
			placed[i] = true
		}
	}
	first, end := "", int64(never)
	for i, o := range cl.operations {
		if !placed[i] && o.Return < end {
			first, end = model.DescribeOperation(o.Input, nil), o.Return
		}
	}
	return first, porcupine.VisualizePath(model, info, file)
}

func compact(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
