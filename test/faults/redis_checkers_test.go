package faults

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
)

// labelKeyEvents ties the events of Redis keys to their claims, by token. A token
// that no caller was told goes to the earliest take whose outcome is unknown: if
// any of them can explain the grant, that one can. With none left, the event keeps
// a label that the model will not know.
func labelKeyEvents(f *facts, events []sighting) {
	byToken, untold := map[uint64]*claim{}, map[string][]*claim{}
	for _, c := range f.claims {
		if c.isKey && c.told != 0 {
			byToken[c.told] = c
		} else if c.isKey && !c.refused {
			c.releaseSent = c.sent // its worker releases it at once, and does not record that
			untold[c.Lock] = append(untold[c.Lock], c)
		}
	}
	for _, claims := range untold {
		slices.SortFunc(claims, func(a, b *claim) int { return cmp.Compare(a.sent, b.sent) })
	}
	for i := range events {
		e := &events[i].Event
		if f.claims[e.Label] != nil || len(e.Locks) != 1 {
			continue
		}
		if takes := untold[e.Locks[0]]; byToken[e.Token] == nil && e.Type == api.EventGranted && len(takes) > 0 {
			byToken[e.Token], untold[e.Locks[0]] = takes[0], takes[1:]
		}
		if c := byToken[e.Token]; c != nil && c.Lock == e.Locks[0] {
			e.Label = c.ID
		}
	}
}

func checkCounts(counts []count) error {
	return errors.Join(checkPrivateCounters(counts), checkSharedCounter(counts))
}

// checkPrivateCounters needs each private counter to be the sum of what its
// connection was told had been added. So it finds a command that was applied twice,
// out of order, after a LOADING reply or not at all, and a reply to somebody else.
// A command with an unknown outcome may count, but only before the next answered one.
func checkPrivateCounters(counts []count) error {
	type bounds struct{ least, most int64 }
	known := map[string]bounds{}
	for _, c := range counts {
		if !c.Private {
			continue
		}
		b := known[c.Counter]
		switch c.Outcome {
		case unknown:
			b.most += c.Add
		case applied:
			if before := c.Value - c.Add; before < b.least || before > b.most {
				return violated("once", "the counter stood between %d and %d before %s", b.least, b.most, compact(c))
			}
			b = bounds{c.Value, c.Value}
		}
		known[c.Counter] = b
	}
	return nil
}

// checkSharedCounter decides whether the shared counter is linearizable. The values
// fix the order, so that needs no search: they must agree with real time, and each
// one that nobody was told needs an increment with an unknown outcome.
func checkSharedCounter(counts []count) error {
	var answered []count
	var unknownSent []time.Duration
	for _, c := range counts {
		if !c.Private && c.Outcome == applied {
			answered = append(answered, c)
		} else if !c.Private && c.Outcome == unknown && c.Add > 0 {
			unknownSent = append(unknownSent, c.Sent)
		}
	}
	slices.Sort(unknownSent)
	slices.SortFunc(answered, func(a, b count) int {
		return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(b.Add, a.Add), cmp.Compare(a.Sent, b.Sent))
	})
	var value int64
	var notBefore time.Duration // when the last of the commands so far was sent
	for _, c := range answered {
		untold := c.Value - c.Add - value
		if untold < 0 || untold > int64(len(unknownSent)) {
			return violated("register", "nothing leads from %d to %s", value, compact(c))
		}
		if untold > 0 {
			notBefore, unknownSent = max(notBefore, unknownSent[untold-1]), unknownSent[untold:]
		}
		if c.Received < notBefore {
			return violated("register", "%s needs an earlier command that was not sent until %v", compact(c), notBefore)
		}
		value, notBefore = c.Value, max(notBefore, c.Sent)
	}
	return nil
}
