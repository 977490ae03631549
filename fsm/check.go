package fsm

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/picketlock/picket/internal/keyspace"
)

// Check returns an error if the state breaks an invariant. It reads the whole
// state, and is meant for tests.
func (s *State) Check() error {
	var ck checker
	all := map[*claim]bool{}
	for _, l := range s.locks.Values() {
		ck.holders(s, l, all)
		ck.queue(s, l, all)
	}
	ck.keyspace(s, all)
	ck.claims(s, all)
	ck.sessions(s)
	ck.ledger(s, all)
	ck.contention(s, all)
	for i, d := range s.deadlines.heap {
		ck.that(int(d.of.ownTimer().slot) == i+1 && !s.deadlines.heap.Less(i, (i-1)/2), "the deadline heap is out of order at %d", i)
	}
	return errors.Join(ck.broken...)
}

type checker struct{ broken []error }

func (ck *checker) that(ok bool, format string, args ...any) {
	if !ok {
		ck.broken = append(ck.broken, fmt.Errorf(format, args...))
	}
}

func (ck *checker) holders(s *State, l *lock, all map[*claim]bool) {
	ck.that(!l.idle(), "idle lock %s is kept", l.name)
	ck.that(l.revision > 0 && l.revision <= max(s.history.revision, 1), "%s has revision %d", l.name, l.revision)
	tokens, permitsOf, exclusives := map[uint64]*claim{}, map[uint64]int32{}, 0
	for c := range l.holders.from(nil) {
		all[c] = true
		ck.that(c.phase != waiting && c.token > 0 && c.token <= s.lastToken && slices.Contains(c.locks, l), "%s has a false holder %s", l.name, c.id)
		if other := tokens[c.token]; other != nil {
			ck.that(c.owner != nil && c.owner == other.owner, "%s and %s share a token but not an owner", c.id, other.id)
		}
		tokens[c.token], permitsOf[c.token] = c, max(permitsOf[c.token], c.permits)
		if !c.shared {
			exclusives++
		}
		ck.that(c.limit == 0 || (l.permits <= c.limit && l.capacity(0) <= c.limit), "%s has %d permits held, over the limit of %s", l.name, l.permits, c.id)
	}
	var permits int32
	for _, n := range permitsOf {
		permits += n
	}
	ck.that(exclusives == 0 || len(tokens) == 1, "%s has conflicting holders", l.name)
	ck.that(int(l.tokens) == len(tokens) && l.permits == permits && int(l.exclusives) == exclusives, "%s miscounts its holders", l.name)
	ck.that(s.holdOff == 0 || len(tokens) == 0, "%s is held during the hold-off", l.name)
}

func (ck *checker) queue(s *State, l *lock, all map[*claim]bool) {
	if l.queue == nil {
		return
	}
	var want queue
	for c := range l.queue.all.from(nil) {
		all[c] = true
		ck.that(c.phase == waiting && c.token == 0 && slices.Contains(c.locks, l), "%s has a false waiter %s", l.name, c.id)
		want.exclusive.put(c, !c.shared)
		want.limited.put(c, c.limit > 0)
		want.multi.put(c, len(c.locks) > 1)
		if c.blocker != noBlocker && c.locks[c.blocker] == l {
			want.blocked.add(c)
			ck.that(l.dirty || s.holdOff > 0 || !l.allows(c), "%s is filed under %s, which allows it", c.id, l.name)
		}
	}
	same := func(a, b *claimSet) bool {
		return slices.Equal(slices.Collect(a.from(nil)), slices.Collect(b.from(nil)))
	}
	q := l.queue
	ck.that(q.all.len() > 0 && same(&q.exclusive, &want.exclusive) && same(&q.limited, &want.limited) &&
		same(&q.multi, &want.multi) && same(&q.blocked, &want.blocked), "the subsets of the queue of %s are wrong", l.name)
}

func (ck *checker) claims(s *State, all map[*claim]bool) {
	var waiters, live, connected, timers int
	for c := range all {
		for _, l := range c.locks {
			known, _ := s.locks.Get(l.name)
			in := l.holders.lastUpTo(c) == c || (l.queue != nil && l.queue.all.lastUpTo(c) == c)
			ck.that(known == l && in, "%s is missing from its lock %s", c.id, l.name)
		}
		at, timed := c.ownDeadline()
		ck.that(timed == (c.slot > 0) && (!timed || s.deadlines.heap[c.slot-1].at == at), "%s has the wrong deadline", c.id)
		if timed {
			timers++
		}
		if c.phase == forKey {
			k := s.keyspace.keys[c.id]
			ck.that(k != nil && &k.claim == c, "the claim of the key %s outlives it", c.id)
			continue
		}
		if c.phase == inMinHold {
			_, known := s.minHolds[c]
			ck.that(known, "the minimum hold of %s is not known", c.id)
			continue
		}
		live++
		_, ended := s.tombstones.get(claimID, c.id)
		ck.that(s.claims[c.id] == c && !ended, "%s is not known as live", c.id)
		if c.session != nil {
			sess, _ := s.sessions.Get(c.session.id)
			member, _ := c.session.claims.Get(c.arrival)
			ck.that(sess == c.session && member == c, "%s outlives its session", c.id)
		}
		if c.phase == waiting {
			waiters++
			ck.that(c.blocker != noBlocker || c.abandonAt > 0, "nothing holds up the waiter %s", c.id)
			if c.session == nil && c.abandonAt == 0 {
				connected++
			}
		}
	}
	ck.that(waiters == s.waiters && len(all)-waiters == s.holders && live == len(s.claims) && len(all)-live == len(s.minHolds)+len(s.keyspace.keys), "the claims are miscounted")
	ck.that(connected == len(s.connected), "%d waiters are connected, not %d", connected, len(s.connected))
	ck.that(timers+s.sessions.Len() == len(s.deadlines.heap), "the heap has %d deadlines", len(s.deadlines.heap))
}

func (ck *checker) ledger(s *State, all map[*claim]bool) {
	want := newLedger()
	for c := range all {
		want.charge(c.key, c.usage(), 1)
	}
	for _, k := range s.keyspace.keys {
		want.charge(k.key, usage{bytes: valueBytes(k.content)}, 1)
	}
	for _, sess := range s.sessions.Values() {
		want.charge(sess.key, sess.usage(), 1)
	}
	ck.that(want.equal(&s.ledger), "the keys' usage is %v, not %v", s.ledger, want)
}

func (ck *checker) sessions(s *State) {
	holdingWaiters := 0
	for _, sess := range s.sessions.Values() {
		ck.that(sess.slot > 0 && s.deadlines.heap[sess.slot-1].at == sess.until, "session %s has the wrong deadline", sess.id)
		names, held := 0, map[*owner]map[*lock]bool{}
		for _, c := range sess.claims.Values() {
			names += len(c.locks)
			ck.that(s.claims[c.id] == c, "session %s keeps the ended claim %s", sess.id, c.id)
			o := c.owner
			if o == nil {
				continue
			}
			ck.that(sess.owners[o.name] == o && (c.phase == waiting) == (o.waiting == c), "the owner of %s has lost track of it", c.id)
			if held[o] == nil {
				held[o] = map[*lock]bool{}
			}
			for _, l := range c.locks {
				ck.that(o.held[l] == c.token, "owner %s has two grants of %s, or waits for its own", o.name, l.name)
				if c.phase == holding {
					held[o][l] = true
				}
			}
		}
		ck.that(names == sess.names && len(held) == len(sess.owners), "session %s miscounts", sess.id)
		for o, locks := range held {
			ck.that(len(locks) == len(o.held), "owner %s miscounts its locks", o.name)
			if o.holdsAndWaits() {
				holdingWaiters++
			}
		}
	}
	ck.that(holdingWaiters == s.holdingWaiters, "%d owners hold and wait, not %d", holdingWaiters, s.holdingWaiters)
}

func (ck *checker) keyspace(s *State, all map[*claim]bool) {
	ks, lists := &s.keyspace, 0
	for name, k := range ks.keys {
		holds, r, charged := k.content.Kind.HoldsLock(), k.record(), k.usage()
		ck.that(k.id == name && k.phase == forKey && k.value == "" && checkValue(k.content) == nil, "the key %s is malformed", name)
		ck.that(holds == all[&k.claim] && holds == (k.token != 0) && !k.shared, "the key %s is wrong about its lock", name)
		charged.bytes += valueBytes(k.content)
		ck.that(r.usage() == charged, "a draft and the ledger differ on the size of the key %s", name)
		all[&k.claim] = true
		if k.content.Kind == keyspace.List {
			lists++
		}
	}
	ck.that(lists == ks.lists, "there are %d lists, not %d", lists, ks.lists)

	want := newLedger()
	for _, sc := range ks.scripts {
		want.charge(sc.key, sc.usage(), 1)
	}
	ck.that(want.equal(&ks.scriptUsage), "the scripts' usage is %v, not %v", ks.scriptUsage, want)
	for _, g := range ks.generations {
		want := newLedger()
		for _, c := range g.byID.Values() {
			ck.that(ks.connection(c.id) == c, "the connection %s has two records", c.id)
			want.charge(c.key, c.usage(), 1)
		}
		ck.that(want.equal(&g.usage), "the connections' usage is %v, not %v", g.usage, want)
	}
}

func (l *ledger) equal(other *ledger) bool {
	return l.total == other.total && maps.Equal(l.byKey, other.byKey)
}
