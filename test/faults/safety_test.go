package faults

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
)

// The checkers of this file use only what callers sent and were told.

// safeIntervals returns the spans that promise 3 covers: from word of a grant
// until the lease runs out or somebody asks to end it.
func safeIntervals(f *facts) []hold {
	var holds []hold
	for _, c := range f.claims {
		if c.heard == never {
			continue
		}
		to := min(c.safeUntil(), c.releaseSent)
		if c.session != nil {
			to = min(to, c.session.closeSent)
		}
		to = min(max(to, c.sent+millis(c.MinHoldMs)), f.mayBeRevokedAt(c.told))
		for _, lock := range c.Names() {
			holds = append(holds, hold{lock, c.told, c.shared(), c.limit(), c.permits(), c.heard, to})
		}
	}
	return holds
}

// checkOverlap finds conflicting holds of one lock at one moment.
func checkOverlap(holds []hold) error {
	holds = slices.DeleteFunc(slices.Clone(holds), func(h hold) bool { return h.To <= h.From })
	slices.SortFunc(holds, func(a, b hold) int { return cmp.Compare(a.From, b.From) })
	open := map[string][]hold{}
	for _, next := range holds {
		together := append(slices.DeleteFunc(open[next.Lock], func(h hold) bool { return h.To <= next.From }), next)
		open[next.Lock] = together
		places, permits := placesOf(0), permitsByToken{}
		for _, h := range together {
			places = min(places, placesOf(h.Limit))
			permits.add(h.Token, h.Permits)
			if !h.Shared {
				places = 1
			}
		}
		if permits.sum() > places {
			return violated("overlap", "at %v these were all safe: %+v", next.From, together)
		}
	}
	return nil
}

// checkTokens finds an id with two tokens, a token with two owners, and a
// token that is not above one which was received before it was asked for.
func checkTokens(f *facts, ops []*op) error {
	for _, o := range ops {
		if o.Answer == nil || o.Answer.Acquire == nil {
			continue
		}
		if c, token := f.claimOf(&o.Call), o.Answer.Acquire.Token; token != c.told || token > api.MaxToken {
			return violated("tokens", "%s was told %d, and also %s", c.ID, c.told, compact(o))
		}
	}
	granted := slices.DeleteFunc(slices.Collect(maps.Values(f.claims)), func(c *claim) bool { return c.heard == never })
	slices.SortFunc(granted, func(a, b *claim) int { return cmp.Or(cmp.Compare(a.told, b.told), cmp.Compare(a.sent, b.sent)) })
	var latest *claim // of the grants with lower tokens, the last to be asked for
	for i, c := range granted {
		if i > 0 && granted[i-1].told == c.told {
			if !c.sameOwner(granted[i-1]) {
				return violated("tokens", "%s and %s were both told %d", granted[i-1].ID, c.ID, c.told)
			}
		} else if latest == nil || c.sent > latest.sent {
			latest = c
		}
		if c.heard < latest.sent {
			return violated("tokens", "%s got %d, after %s had been told %d", latest.ID, latest.told, c.ID, c.told)
		}
	}
	return nil
}

// checkSessions finds a session that ended early, or lived again after its end.
func checkSessions(f *facts, ops []*op) error {
	overAt := map[*session]time.Duration{}
	for _, o := range ops {
		s := f.sessionOf(&o.Call)
		if s == nil || o.Answer == nil || o.refusal() == "" && o.Call.CloseSession == nil {
			continue
		}
		if o.Received < s.mayEndAt() || o.refusal() != "" && o.refusal() != api.CodeEnded {
			return violated("sessions", "it was safe until %v: %s", s.mayEndAt(), compact(o))
		}
		overAt[s] = min(cmp.Or(overAt[s], never), o.Received)
	}
	for _, o := range ops {
		at, over := overAt[f.sessionOf(&o.Call)]
		if over && o.Sent > at && o.Answer != nil && o.refusal() == "" && o.Call.CloseSession == nil {
			return violated("sessions", "it was over at %v: %s", at, compact(o))
		}
	}
	return nil
}
