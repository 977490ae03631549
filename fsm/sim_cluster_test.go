package fsm_test

import (
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/picketlock/picket/fsm"
)

// simTick is the longest that a leader goes without an entry while a deadline
// exists.
const simTick = 200 * time.Millisecond

// simFlaw is a mistake that a simulated leader can be told to make.
type simFlaw string

const (
	simSound       simFlaw = ""
	simRestamps    simFlaw = "a stalled entry passes the term check"
	simRunsFast    simFlaw = "the cluster clock runs 5% fast"
	simNeverTicks  simFlaw = "an idle leader commits only at deadlines"
	simMissesTimes simFlaw = "a leader commits only at ticks"
)

// simCluster plays Raft's part for one state machine, in simulated time: terms
// of leaders whose clocks drift, and proposals that stall and land late.
type simCluster struct {
	rng    *rand.Rand
	flaw   simFlaw
	now    time.Duration // real time, which no node can read
	agenda []simAction   // in order of time

	state   *fsm.State
	term    *simTerm // nil during an election
	terms   uint64
	queue   []*simRequest
	outages []simOutage
	// applied is called after each entry that was not ignored.
	applied func()
	ignored int
}

type simAction struct {
	at time.Duration
	do func()
}

// simOutage runs from a leader's last useful moment until a leader works again.
type simOutage struct{ from, to time.Duration }

type simRequest struct {
	fsm.Command
	reply func(result fsm.Result, lease time.Duration)
	// appliedAt is the cluster time of its entry.
	appliedAt time.Duration
}

// simTerm is one leader's cluster clock.
type simTerm struct {
	number       uint64
	rate         float64
	base, opened time.Duration
	lastEntry    time.Duration // in cluster time
	proposing    bool
	parked       []*simRequest
}

func (t *simTerm) read(now time.Duration) time.Duration {
	return t.base + time.Duration(float64(now-t.opened)*t.rate)
}

// simRate returns the rate of a clock. Any two are within 1% of each other.
func simRate(rng *rand.Rand) float64 { return 0.995 + 0.00995*float64(rng.IntN(3))/2 }

func (c *simCluster) within(limit time.Duration) time.Duration {
	return time.Duration(c.rng.Int64N(int64(limit)))
}

func (c *simCluster) after(delay time.Duration, do func()) {
	at := c.now + delay
	i := sort.Search(len(c.agenda), func(i int) bool { return c.agenda[i].at > at })
	c.agenda = slices.Insert(c.agenda, i, simAction{at, do})
}

func (c *simCluster) runUntil(end time.Duration) {
	for len(c.agenda) > 0 && c.agenda[0].at <= end {
		next := c.agenda[0]
		c.now, c.agenda = next.at, c.agenda[1:]
		next.do()
	}
}

func (c *simCluster) send(command fsm.Command, reply func(fsm.Result, time.Duration)) {
	r := &simRequest{Command: command, reply: reply}
	c.after(c.within(10*time.Millisecond), func() {
		c.queue = append(c.queue, r)
		c.propose()
	})
}

func (c *simCluster) entry(term uint64, at time.Duration, requests []*simRequest) *fsm.Entry {
	// The wall clock is noise, since it must decide nothing.
	e := &fsm.Entry{Format: 2, Term: term, Time: at, Wall: c.rng.Int64N(1 << 50), Budget: 1000, MaxClaims: 1000}
	for _, r := range requests {
		e.Commands = append(e.Commands, r.Command)
	}
	return e
}

func (c *simCluster) openTerm() {
	c.terms++
	open := c.entry(c.terms, 0, nil)
	open.Open = true
	out := c.state.Apply(c.terms, open)
	t := &simTerm{number: c.terms, rate: simRate(c.rng), base: c.state.Now(), opened: c.now}
	if c.flaw == simRunsFast {
		t.rate *= 1.05
	}
	c.term = t
	if len(c.outages) > 0 {
		c.outages[len(c.outages)-1].to = c.now
	}
	c.finish(nil, out)
	c.after(c.within(6*time.Second), c.depose)
}

// depose ends the term. Half the time the old proposer has not noticed: it
// reads its clock some time later, and its entry lands later still.
func (c *simCluster) depose() {
	old := c.term
	c.term, c.queue = nil, append(c.queue, old.parked...)
	c.outages = append(c.outages, simOutage{from: c.now})
	c.after(200*time.Millisecond+c.within(1500*time.Millisecond), c.openTerm)
	if c.rng.IntN(2) == 0 {
		c.after(c.within(2*time.Second), func() {
			stalled := c.entry(old.number, old.read(c.now), nil)
			c.after(c.within(2*time.Second), func() { c.land(stalled) })
		})
	}
}

// land appends an entry of an earlier term in the present one.
func (c *simCluster) land(stalled *fsm.Entry) {
	if c.term == nil {
		return
	}
	if c.flaw == simRestamps {
		stalled.Term = c.term.number
	}
	if out := c.state.Apply(c.term.number, stalled); out.Ignored {
		c.ignored++
	} else {
		c.finish(nil, out)
	}
}

// propose commits what is queued, if anything is or if an entry is due.
func (c *simCluster) propose() {
	t := c.term
	if t == nil || t.proposing {
		return
	}
	if due, ok := c.due(); len(c.queue) == 0 && (!ok || due > t.read(c.now)) {
		return
	}
	requests := c.queue
	c.queue, t.proposing = nil, true
	e := c.entry(t.number, t.read(c.now), requests)
	c.after(c.within(20*time.Millisecond), func() {
		if t.proposing = false; c.term == t {
			c.finish(requests, c.state.Apply(t.number, e))
			return
		}
		c.land(e)
		c.queue = append(c.queue, requests...)
		c.propose()
	})
}

// due returns the cluster time at which the leader must next commit.
func (c *simCluster) due() (time.Duration, bool) {
	deadline, ok := c.state.NextDeadline()
	switch tick := c.term.lastEntry + simTick; c.flaw {
	case simNeverTicks:
		return deadline, ok
	case simMissesTimes:
		return tick, ok
	default:
		return min(deadline, tick), ok
	}
}

// finish answers the requests that an entry decided, and sets the next alarm.
func (c *simCluster) finish(requests []*simRequest, out fsm.Output) {
	t := c.term
	t.lastEntry = c.state.Now()
	for i, r := range requests {
		if r.appliedAt = c.state.Now(); out.Results[i].Waiting {
			t.parked = append(t.parked, r)
		} else {
			r.reply(out.Results[i], out.Results[i].Deadline-r.appliedAt)
		}
	}
	for _, settled := range out.Settled {
		if i := slices.IndexFunc(t.parked, func(r *simRequest) bool { return r.ID == settled.ID }); i >= 0 {
			r := t.parked[i]
			t.parked = slices.Delete(t.parked, i, i+1)
			r.reply(settled.Result, settled.Deadline-r.appliedAt)
		}
	}
	c.applied()
	c.propose()
	if due, ok := c.due(); ok {
		c.after(time.Duration(float64(max(due-t.read(c.now), 0))/t.rate)+time.Microsecond, c.propose)
	}
}
