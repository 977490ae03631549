package faults

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/picketlock/picket/api"
)

// This file is the sequential model of a cell of locks. It is written from the
// documented rules, and shares no code with package fsm.

// fate is what became of a claim. A position is a count of its cell's steps.
type fate struct {
	entered, granted, ended int
	token                   uint64
	reason                  api.Reason
	// lingers says that its minimum hold outlasted it.
	lingers bool
	// updates counts its events of that type.
	updates int
}

func noFate() fate { return fate{entered: nowhere, granted: nowhere, ended: nowhere} }

func (f *fate) liveAt(position int) bool { return f.entered <= position && position < f.ended }

func (f *fate) holdsAt(position int) bool { return f.granted <= position && position < f.ended }

// world is a cell's state between two steps. It is never changed.
type world struct {
	position int
	// holders include the claims that have ended within their minimum hold.
	holders []*claim
	// waiters are in the order of service.
	waiters   []*claim
	lastToken uint64
}

// ahead returns the waiters that are served before c, whether or not it waits.
func (w *world) ahead(c *claim) []*claim {
	for i, other := range w.waiters {
		if other == c || other.Priority < c.Priority {
			return w.waiters[:i]
		}
	}
	return w.waiters
}

// blocked reports whether a holder, or a claim ahead, conflicts with c.
func (w *world) blocked(c *claim) bool {
	for _, lock := range c.Names() {
		for _, other := range w.ahead(c) {
			if other.on(lock) && (!c.shared() || !other.shared() || c.limit() > 0 || other.limit() > 0) {
				return true
			}
		}
		for _, holder := range w.holders {
			if holder.on(lock) && (!c.shared() || !holder.shared()) {
				return true
			}
		}
	}
	return w.overLimit(c, w.lastToken+1)
}

// overLimit reports whether granting c under the token would put one of its locks
// past a limit. A re-entry is not blocked, but can bring a lower limit.
func (w *world) overLimit(c *claim, token uint64) bool {
	return slices.ContainsFunc(c.Names(), func(lock string) bool {
		places, permits := placesOf(c.limit()), permitsByToken{token: c.permits()}
		for _, holder := range w.holders {
			if holder.on(lock) {
				places = min(places, placesOf(holder.limit()))
				permits.add(holder.token, holder.permits())
			}
		}
		return permits.sum() > places
	})
}

// permitsByToken counts a re-entered grant once, with the most permits of its claims.
type permitsByToken map[uint64]int64

func (p permitsByToken) add(token uint64, permits int64) { p[token] = max(p[token], permits) }

func (p permitsByToken) sum() (sum int64) {
	for _, permits := range p {
		sum += permits
	}
	return sum
}

func placesOf(limit int64) int64 {
	if limit == 0 {
		return math.MaxInt64
	}
	return limit
}

// reenters reports whether c's owner holds the same locks, at least as
// strongly and with at least as many permits, under the token.
func (w *world) reenters(c *claim, token uint64) bool {
	return slices.ContainsFunc(w.holders, func(holder *claim) bool {
		return holder.token == token && c.sameOwner(holder) && (c.shared() || !holder.shared()) && c.permits() <= holder.permits() &&
			slices.Equal(slices.Sorted(slices.Values(c.Names())), slices.Sorted(slices.Values(holder.Names())))
	})
}

// mayDeadlock reports whether c could close a cycle, which needs an owner that
// holds one lock and asks for another.
func (w *world) mayDeadlock(c *claim) bool {
	return slices.ContainsFunc(w.waiters, c.sameOwner) || slices.ContainsFunc(w.holders, func(holder *claim) bool {
		return holder.sameOwner(c) || slices.ContainsFunc(w.waiters, holder.sameOwner)
	})
}

// step returns the world after an event of c's, and notes it in c's fate. It
// fails if the rules do not allow that event here.
func (w *world) step(c *claim, e *api.Event) (*world, error) {
	next := *w
	next.position++
	waits, holds := slices.Contains(w.waiters, c), slices.Contains(w.holders, c)
	if (e.Type == api.EventQueued || e.Type == api.EventGranted && !waits) && c.entered != nowhere {
		return nil, errors.New("its id took effect twice")
	}
	c.entered = min(c.entered, next.position)
	switch {
	case !c.hasPermits(e.Permits):
		return nil, fmt.Errorf("it asked for %d permits", c.permits())
	case e.Type == api.EventUpdated && holds && c.ended == nowhere:
		c.updates++
	case e.Type == api.EventQueued && w.blocked(c):
		next.waiters = slices.Insert(slices.Clone(w.waiters), len(w.ahead(c)), c)
	case e.Type == api.EventGranted:
		if !w.reenters(c, e.Token) && (w.blocked(c) || e.Token <= w.lastToken) {
			return nil, fmt.Errorf("it is blocked, or its token is not above %d", w.lastToken)
		}
		if w.overLimit(c, e.Token) {
			return nil, errors.New("the permits would sum past a limit")
		}
		c.granted, c.token = next.position, e.Token
		next.lastToken = max(w.lastToken, e.Token)
		next.waiters, next.holders = without(w.waiters, c), append(slices.Clone(w.holders), c)
	case e.Type == api.EventLeft && waits:
		c.ended, c.reason = next.position, e.Reason
		next.waiters = without(w.waiters, c)
	case e.Type == api.EventEnded && holds && c.ended == nowhere:
		c.ended, c.reason = next.position, e.Reason
		if !c.lingers {
			next.holders = without(w.holders, c)
		}
	case e.Type == api.EventFreed && holds && c.ended != nowhere && c.MinHoldMs > 0:
		next.holders = without(w.holders, c)
	default:
		return nil, errors.New("the claim is in no state for that")
	}
	return &next, nil
}

func without(claims []*claim, c *claim) []*claim {
	return slices.DeleteFunc(slices.Clone(claims), func(other *claim) bool { return other == c })
}

func (w *world) String() string {
	describe := func(claims []*claim) (out []string) {
		for _, c := range claims {
			out = append(out, fmt.Sprintf("%s %s %v", c.ID, c.Mode, c.Names()))
		}
		return out
	}
	return fmt.Sprintf("step %d: holders %q, waiters %q", w.position, describe(w.holders), describe(w.waiters))
}
