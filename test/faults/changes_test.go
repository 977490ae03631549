package faults

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/picketlock/picket/api"
)

// A claim's TTL, value and change number are a register of their own. A change of
// TTL leaves no event, so Porcupine searches for the order of each claim's
// changes, and for that of the answers which show their effects.

// settings is the state of that register. A session's claim has a ttlMs of zero.
type settings struct {
	seq   uint64
	ttlMs int64
	value string
}

// settingsStep is an operation on the register: it reports whether it is possible
// in a state, and returns the next.
type settingsStep func(settings) (bool, settings)

func (s settings) with(change *api.RenewRequest, seq uint64) settings {
	if s.seq = seq; change.TTLMs != nil {
		s.ttlMs = *change.TTLMs
	}
	if change.Value != nil {
		s.value = *change.Value
	}
	return s
}

func (s settings) reflects(change *api.RenewRequest) bool { return s.with(change, s.seq) == s }

func (s settings) shows(seq uint64, ttlMs int64) bool {
	return s.seq == seq && (s.ttlMs == 0 || s.ttlMs == ttlMs)
}

// register is the history of one claim's settings.
type register struct {
	operations []porcupine.Operation
	evidence   []*op
	// values has each new value that an answer acknowledged.
	values map[string]bool
}

func (r *register) add(o *op, until time.Duration, step settingsStep) {
	r.operations = append(r.operations, porcupine.Operation{Input: step, Call: int64(o.Sent), Return: int64(until)})
	r.evidence = append(r.evidence, o)
}

func (r *register) addRead(o *op, holds func(settings) bool) {
	r.add(o, o.Received, func(s settings) (bool, settings) { return holds(s), s })
}

// addChange adds a change's effect apart from its answer. A node may send it to
// the leader twice, so other changes can come between the two.
func (r *register) addChange(o *op) {
	change := o.Call.Change
	effect := func(s settings) (bool, settings) {
		if change.Seq == nil {
			return true, s.with(change, s.seq+1)
		} else if *change.Seq > s.seq {
			return true, s.with(change, *change.Seq)
		}
		return true, s
	}
	switch {
	case o.Answer == nil || o.refusal() != "" && (o.refusal() != api.CodeIDReused || change.Seq == nil):
		r.add(o, never, effect) // to have no effect, it comes after everything else
	case o.refusal() == api.CodeIDReused:
		r.addRead(o, func(s settings) bool { return s.seq == *change.Seq && !s.reflects(change) })
	case change.Seq == nil:
		r.acknowledge(change)
		r.add(o, o.Received, func(s settings) (bool, settings) {
			if reply := o.Answer.Renew; !s.reflects(change) || reply.Seq != s.seq {
				s = s.with(change, s.seq+1)
			}
			return s.shows(o.Answer.Renew.Seq, o.Answer.Renew.TTLMs), s
		})
	default:
		reply := o.Answer.Renew
		if reply.Seq == *change.Seq {
			r.acknowledge(change)
		}
		r.add(o, o.Received, effect)
		r.addRead(o, func(s settings) bool {
			return s.shows(reply.Seq, reply.TTLMs) && (s.seq > *change.Seq || s.seq == *change.Seq && s.reflects(change))
		})
	}
}

func (r *register) acknowledge(change *api.RenewRequest) {
	if change.Value != nil {
		r.values[*change.Value] = true
	}
}

// fits reports whether every operation is possible in a state, and leaves it as it is.
func (r *register) fits(s settings) bool {
	return !slices.ContainsFunc(r.operations, func(o porcupine.Operation) bool {
		possible, next := o.Input.(settingsStep)(s)
		return !possible || next != s
	})
}

// search looks for an order of the operations. Copies of one change whose outcome is
// unknown are interchangeable, so it takes them only in the order of sending. Otherwise
// it would try every subset of them, and an outage leaves dozens.
func (r *register) search(first settings) porcupine.CheckResult {
	type state struct {
		settings
		taken string // a rune for each group of copies: how many have been taken
	}
	type input struct {
		step        settingsStep
		group, rank int // group is -1 if the outcome is known
	}
	operations, groups := slices.Clone(r.operations), map[string]int{}
	for i := range operations {
		in := input{step: operations[i].Input.(settingsStep), group: -1}
		if operations[i].Return == int64(never) {
			change := compact(r.evidence[i].Call.Change)
			if _, seen := groups[change]; !seen {
				groups[change] = len(groups)
			}
			in.group = groups[change]
		}
		operations[i].Input = &in
	}
	slices.SortStableFunc(operations, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	sizes := make([]int, len(groups))
	for _, o := range operations {
		if in := o.Input.(*input); in.group >= 0 {
			in.rank = sizes[in.group]
			sizes[in.group]++
		}
	}
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return state{first, string(make([]rune, len(groups)))} },
		Step: func(before, operation, _ any) (bool, any) {
			s, in := before.(state), operation.(*input)
			taken := []rune(s.taken)
			if in.group >= 0 {
				if int(taken[in.group]) != in.rank {
					return false, s
				}
				taken[in.group]++
			}
			possible, next := in.step(s.settings)
			return possible, state{next, string(taken)}
		},
	}, operations, checkTimeout)
}

// registersOf files each op under the claims whose settings it changes or shows.
func registersOf(f *facts, ops []*op) map[string]*register {
	registers := map[string]*register{}
	of := func(id string) *register {
		if registers[id] == nil {
			registers[id] = &register{values: map[string]bool{}}
		}
		return registers[id]
	}
	for _, o := range ops {
		switch c, a := f.claimOf(&o.Call), o.Answer; {
		case c != nil && o.Call.Change != nil:
			of(c.ID).addChange(o)
		case a == nil:
		case c != nil && a.Renew != nil:
			of(c.ID).addRead(o, func(s settings) bool { return s.shows(a.Renew.Seq, a.Renew.TTLMs) })
		case c != nil && a.Acquire != nil:
			of(c.ID).addRead(o, func(s settings) bool { return s.shows(s.seq, a.Acquire.TTLMs) })
		case c != nil && a.Claim != nil && a.Claim.State == api.ClaimHolding:
			of(c.ID).addRead(o, func(s settings) bool { return s.shows(a.Claim.Seq, a.Claim.TTLMs) })
		case a.Lock != nil:
			for _, h := range a.Lock.Holders {
				if f.claims[h.Label] != nil && !h.Ended {
					of(h.Label).addRead(o, func(s settings) bool { return s.value == h.Value })
				}
			}
		}
	}
	return registers
}

// checkChanges finds a change that was lost, or undone by an older one. It needs
// each claim's fate.
func checkChanges(f *facts, ops []*op) error {
	registers := registersOf(f, ops)
	for _, id := range slices.Sorted(maps.Keys(registers)) {
		c, r := f.claims[id], registers[id]
		first := settings{value: c.Value}
		if c.session == nil {
			first.ttlMs = *cmp.Or(c.TTLMs, new(api.DefaultTTL.Milliseconds()))
		}
		if r.fits(first) && len(r.values) == 0 {
			continue // most claims never change, and need no search
		}
		if result := r.search(first); result != porcupine.Ok {
			return violated("changes", "no order of changes was found (%s) that explains %s:\n%s", result, id, jsonLines(slices.Compact(r.evidence)))
		}
		if delete(r.values, c.Value); c.updates < len(r.values) {
			return violated("changes", "%s published %d new values, with %d events", id, len(r.values), c.updates)
		}
	}
	return nil
}

// checkDeadlines finds an answer that gives a claim less time than an earlier
// answer had promised. Cluster time never runs ahead of real time, so what was
// promised must still be left.
func checkDeadlines(f *facts, ops []*op) error {
	earlier := map[*claim][]*op{}
	for _, o := range ops { // in the order of sending
		c := f.claimOf(&o.Call)
		lease, ok := leaseIn(o.Answer)
		if c == nil || !ok {
			continue
		}
		for _, told := range earlier[c] {
			if promised, _ := leaseIn(told.Answer); told.Received < o.Sent && o.Received+lease+rounding < told.Sent+promised {
				return violated("deadlines", "%s moved back the deadline of %s", compact(o), compact(told))
			}
		}
		earlier[c] = append(earlier[c], o)
	}
	return nil
}
