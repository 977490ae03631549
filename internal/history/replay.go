package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
)

// clockSlack allows for the difference between a duration in an event, which is
// cluster time, and the wall times of the events at its ends.
const clockSlack = time.Second

// Claim is one claim on a lock, as a holder or as a waiter.
type Claim struct {
	// Token is zero for a waiter.
	Token   uint64   `json:"token,omitzero"`
	Mode    api.Mode `json:"mode"`
	Label   string   `json:"label"`
	Owner   string   `json:"owner,omitempty"`
	Key     string   `json:"key,omitempty"`
	Permits int64    `json:"permits,omitzero"`
	// Ended marks a claim that was over, but whose minimum hold blocked the lock.
	Ended bool      `json:"ended,omitzero"`
	Since time.Time `json:"since"`
	// Until and Outcome are zero if the history does not show the end.
	Until   time.Time `json:"until,omitzero"`
	Outcome string    `json:"outcome,omitempty"`
}

// identity is all that tells claims apart, besides their start: events have no ids.
type identity struct {
	token        uint64
	mode         api.Mode
	label, owner string
	permits      int64
	ended        bool
}

func (c *Claim) identity() identity {
	return identity{c.Token, c.Mode, c.Label, c.Owner, c.Permits, c.Ended}
}

// Doubt says why a Moment may be wrong or incomplete.
type Doubt int

// The doubts.
const (
	NoDoubt Doubt = iota
	// InGap says that the time is in Moment.Gap. The claims are those whose later
	// end shows that they had begun by then.
	InGap
	// AfterEnd says that the events end before the time, at Moment.End. The claims
	// are those of the end.
	AfterEnd
	// LongClaims says that a claim which began before Moment.Gap ended, and lasted
	// beyond Moment.End, would be missing.
	LongClaims
)

// Moment is the state of one lock at a past time.
type Moment struct {
	// Holders are in the order of their tokens, and Waiters in that of their arrival.
	Holders, Waiters []Claim
	// Previous is the last event that ended a hold before the time, and Next the
	// first grant after it. Either may be nil.
	Previous, Next *api.Event

	Doubt Doubt
	// Gap is the last gap that began before the time, or nil. End is the time of
	// the last event before the following gap, or of the last of all.
	Gap *Gap
	End time.Time
}

// Replay finds the state of a lock at a time. It uses the run of events, between
// two gaps, that has the time. A claim that began before that run shows by the
// event that ends it, which gives its duration. Memory follows the number of
// claims that were open at once, not the number of events.
type Replay struct {
	lock   string
	at     time.Time
	moment Moment
	open   map[identity][]Claim // in the order of their start
	// runEnded says that a gap after the time has been reached.
	runEnded bool
	// noLongHolder says that the run proves that no holder lasted through all of it.
	noLongHolder bool
	// exclusiveToken is that of the run's last exclusive claim, or zero.
	exclusiveToken uint64
}

// NewReplay returns a replay that awaits the entries, oldest first.
func NewReplay(lock string, at time.Time) *Replay {
	return &Replay{lock: lock, at: at, open: map[identity][]Claim{}}
}

// Add takes the next entry, which may be about any lock. It returns false once
// no later entry can change the answer.
func (r *Replay) Add(entry Entry) bool {
	switch gap := entry.Gap; {
	case r.runEnded:
	case gap != nil && !gap.From.IsZero() && r.at.Before(gap.From):
		r.runEnded = true
	case gap != nil:
		*r = *NewReplay(r.lock, r.at)
		r.moment.Gap = gap
	default:
		r.moment.End = entry.Event.Time
		if slices.Contains(entry.Event.Locks, r.lock) {
			r.addEvent(entry.Event)
		}
	}
	return !r.runEnded
}

func (r *Replay) addEvent(e api.Event) {
	holder := Claim{Token: e.Token, Mode: e.Mode, Label: e.Label, Owner: e.Owner, Key: e.Key, Permits: e.Permits, Since: e.Time}
	waiter, minHold := holder, holder
	waiter.Token, minHold.Ended = 0, true
	r.ruleOutLongHolder(&e)
	switch e.Type {
	case api.EventQueued:
		r.begin(waiter)
	case api.EventLeft:
		r.end(waiter, e.WaitedMs, string(e.Reason))
	case api.EventGranted:
		// With no waited_ms, the claim was granted at once or waited under 1 ms.
		if queue := r.open[waiter.identity()]; e.WaitedMs > 0 || len(queue) > 0 && e.Time.Sub(queue[len(queue)-1].Since) < clockSlack {
			r.end(waiter, e.WaitedMs, string(api.EventGranted))
		}
		r.begin(holder)
		if r.moment.Next == nil && e.Time.After(r.at) {
			r.moment.Next = &e
		}
	case api.EventEnded:
		r.end(holder, e.HeldMs, string(e.Reason))
		if e.MinHoldLeftMs > 0 {
			r.begin(minHold)
		}
		if !e.Time.After(r.at) {
			r.moment.Previous = &e
		}
	case api.EventFreed:
		r.end(minHold, e.HeldMs, cmp.Or(string(e.Reason), string(api.EventFreed)))
	}
}

// ruleOutLongHolder looks for proof that no holder lasted through the whole run. The
// start or end of an exclusive claim is proof, unless the claim has an owner: it may
// then be a re-entry of such a holder, and it takes a second token. A new value is
// no proof, since that holder may have set it.
func (r *Replay) ruleOutLongHolder(e *api.Event) {
	if e.Token == 0 || e.Mode != api.Exclusive || e.Type == api.EventUpdated {
		return
	}
	if e.Owner == "" || r.exclusiveToken != 0 && r.exclusiveToken != e.Token {
		r.noLongHolder = true
	}
	r.exclusiveToken = e.Token
}

func (r *Replay) begin(c Claim) { r.open[c.identity()] = append(r.open[c.identity()], c) }

// end closes a claim that lasted for so long until c.Since.
func (r *Replay) end(c Claim, lastedMs int64, outcome string) {
	until := c.Since
	c.Since = until.Add(-time.Duration(lastedMs) * time.Millisecond)
	if opened, ok := r.take(c); ok {
		c.Since = opened.Since
	} else if gap := r.moment.Gap; gap == nil || c.Ended && c.Since.After(gap.To.Add(clockSlack)) {
		return // a minimum hold with under 1 ms left, which no event announced
	} else if c.Since.After(gap.To) {
		c.Since = gap.To // cluster time stood still during an election
	}
	if until.After(r.at) {
		c.Until, c.Outcome = until, outcome
		r.list(c)
	}
}

// take removes the open claim that is like c, and began nearest to it.
func (r *Replay) take(c Claim) (Claim, bool) {
	id := c.identity()
	like := r.open[id]
	if len(like) == 0 {
		return Claim{}, false
	}
	i, _ := slices.BinarySearchFunc(like, c.Since, func(open Claim, since time.Time) int { return open.Since.Compare(since) })
	if i == len(like) || i > 0 && c.Since.Sub(like[i-1].Since) <= like[i].Since.Sub(c.Since) {
		i--
	}
	found := like[i]
	if r.moment.Gap != nil && !c.Ended && c.Since.Before(r.moment.Gap.To) && found.Since.Sub(c.Since) > clockSlack {
		return Claim{}, false // c began before the run, and only looks like this one
	}
	switch {
	case len(like) == 1:
		delete(r.open, id)
	case i == 0:
		r.open[id] = like[1:]
	default:
		r.open[id] = slices.Delete(like, i, i+1)
	}
	return found, true
}

// list adds a claim that had not ended by the time, if it had begun.
func (r *Replay) list(c Claim) {
	switch {
	case c.Since.After(r.at):
	case c.Token == 0:
		r.moment.Waiters = append(r.moment.Waiters, c)
	default:
		r.moment.Holders = append(r.moment.Holders, c)
	}
}

// Finish returns the answer. If the entries came from the cluster, now is the
// lock's state just after the last of them. Otherwise it is nil.
func (r *Replay) Finish(now *api.LockView) Moment {
	m := &r.moment
	if now != nil && m.Gap != nil {
		r.listOlderThanRun(now)
	}
	for _, like := range r.open {
		for _, c := range like {
			r.list(c)
		}
	}
	slices.SortStableFunc(m.Holders, func(a, b Claim) int { return cmp.Or(cmp.Compare(a.Token, b.Token), a.Since.Compare(b.Since)) })
	slices.SortStableFunc(m.Waiters, func(a, b Claim) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Label, b.Label)) })
	switch {
	case m.Gap != nil && r.at.Before(m.Gap.To):
		m.Doubt = InGap
	case now == nil && r.at.After(m.End):
		m.Doubt = AfterEnd
	case m.Gap != nil && !r.noLongHolder && (now == nil || now.HolderCount > len(now.Holders)):
		m.Doubt = LongClaims
	}
	return *m
}

// listOlderThanRun lists the present claims that no event of the run has begun.
func (r *Replay) listOlderThanRun(now *api.LockView) {
	var present []Claim
	for _, h := range now.Holders {
		present = append(present, Claim{Token: h.Token, Mode: h.Mode, Label: h.Label, Owner: h.Owner, Key: h.Key, Permits: h.Permits, Ended: h.Ended, Since: h.Since})
	}
	for _, w := range now.Waiters {
		present = append(present, Claim{Mode: w.Mode, Label: w.Label, Owner: w.Owner, Key: w.Key, Permits: w.Permits, Since: w.Since})
	}
	for _, c := range present {
		begunInRun := slices.ContainsFunc(r.open[c.identity()], func(open Claim) bool { return c.Ended || open.Since.Equal(c.Since) })
		if !begunInRun && !c.Since.After(r.moment.Gap.To) {
			r.list(c)
		}
	}
}
