package fsm

import (
	"maps"
	"slices"

	"github.com/picketlock/picket/api"
)

const (
	// maxSearchSteps bounds one search for a cycle.
	maxSearchSteps = 120_000
	// maxBackwardSteps bounds searchBackward, which often makes that search needless.
	maxBackwardSteps = 128
	// stepsPerWork is about how many steps cost as much as moving one claim.
	stepsPerWork = 4
)

// checkDeadlock refuses a new claim that would close a cycle. If free, the
// claim would be granted; otherwise it would wait.
//
// A waiter waits for the conflicting claims ahead of it, and for whatever the
// owners of the conflicting holders wait for. Waiting for room in a semaphore
// does not count, since any one of several holders can make room.
//
// Invariant: the wait-for graph has no cycle. Granting a waiter creates none, so
// a new cycle must pass through the new claim.
func (s *State) checkDeadlock(c *claim, free bool) *api.Error {
	start := c
	if c.owner != nil && c.owner.waiting != nil {
		start = c.owner.waiting
		if !free || slices.ContainsFunc(c.locks, func(l *lock) bool { return slices.Contains(start.locks, l) }) {
			return selfDeadlock(c, start.locks[0], "already waits for %s, and an owner waits for one thing at a time")
		}
	} else if free || !s.couldBeWaitedFor(c) {
		return nil
	}
	search := cycleSearch{added: c, seen: map[*claim]bool{start: true}, covered: map[*lock]*lockCoverage{}, nodes: []searchNode{{waiter: start, parent: -1}}}
	cycle := search.run()
	s.work += search.steps / stepsPerWork
	switch {
	case cycle != nil:
		return deadlock(cycle)
	case search.steps > maxSearchSteps:
		return overloaded("ruling out a deadlock would take more than %d steps", maxSearchSteps)
	}
	return nil
}

// couldBeWaitedFor rules out a cycle through the new waiter c in the common
// cases, whatever the length of the queues that c joins.
func (s *State) couldBeWaitedFor(c *claim) bool {
	jumps := slices.ContainsFunc(c.locks, func(l *lock) bool {
		return l.queue != nil && precedes(c, l.queue.all.last())
	})
	// Queues share one order, so a cycle needs an owner that holds and waits.
	if jumps && s.holdingWaiters > 0 {
		return true
	}
	if c.owner == nil {
		return false
	}
	s.work += len(c.owner.held) / stepsPerWork
	var contended []*lock
	for l := range c.owner.held {
		if l.queue != nil {
			contended = append(contended, l)
		}
	}
	if len(contended) == 0 {
		return false
	}
	steps, disjoint := searchBackward(contended, c.locks)
	s.work += steps / stepsPerWork
	return jumps || !disjoint
}

// searchBackward spreads from some locks to all that their waiters want or hold, and
// so on, and reports whether that ends without touching any of wanted. Only
// those waiters can be waiting for a holder of the first locks. The results do
// not depend on the order of the walk, which follows maps.
func searchBackward(locks, wanted []*lock) (steps int, disjoint bool) {
	seen := map[*lock]bool{}
	for ; len(locks) > 0; locks = locks[1:] {
		l := locks[0]
		if slices.Contains(wanted, l) {
			return maxBackwardSteps, false
		}
		if seen[l] || l.queue == nil {
			continue
		}
		seen[l] = true
		for w := range l.queue.all.from(nil) {
			var held map[*lock]uint64
			if w.owner != nil {
				held = w.owner.held
			}
			if steps += len(w.locks) + len(held); steps > maxBackwardSteps {
				return maxBackwardSteps, false
			}
			locks = slices.AppendSeq(append(locks, w.locks...), maps.Keys(held))
		}
	}
	return steps, true
}

// cycleSearch walks the waiters that the first node waits for, breadth first.
// It skips the queued claims that name one lock: they lead nowhere that the
// waiter behind them does not.
type cycleSearch struct {
	added   *claim // the new claim, which is in no queue yet
	nodes   []searchNode
	seen    map[*claim]bool
	covered map[*lock]*lockCoverage
	steps   int
}

type searchNode struct {
	waiter *claim
	parent int   // the node that waits for this one,
	on     *lock // and on which lock
}

// lockCoverage is how much of a lock the search has covered.
type lockCoverage struct {
	upTo    *claim // all waiters up to this one
	holders bool
}

func (cs *cycleSearch) run() []api.CycleStep {
	for i := 0; i < len(cs.nodes) && cs.steps <= maxSearchSteps; i++ {
		for _, l := range cs.nodes[i].waiter.locks {
			if cs.expand(i, l) {
				return cs.path(i, l)
			}
		}
	}
	return nil
}

// expand adds whom node i waits for on l, and reports whether that includes
// the new claim or its owner.
func (cs *cycleSearch) expand(i int, l *lock) bool {
	cs.steps++
	w, added := cs.nodes[i].waiter, cs.added
	// An exclusive waiter waits for everybody ahead, so w does up to the last
	// exclusive one, which may be w itself.
	barrier := w
	if w.shared {
		if barrier = nil; l.queue != nil {
			barrier = l.queue.exclusive.lastUpTo(w)
		}
	}
	if w != added && slices.Contains(added.locks, l) &&
		((barrier != nil && precedes(added, barrier)) || (!added.shared && precedes(added, w))) {
		return true
	}

	r := cs.covered[l]
	if r == nil {
		r = new(lockCoverage)
		cs.covered[l] = r
	}
	if barrier != nil && l.queue != nil && (r.upTo == nil || precedes(r.upTo, barrier)) {
		for ahead := range l.queue.multi.from(r.upTo) {
			if precedes(barrier, ahead) || !cs.push(ahead, i, l) {
				break
			}
		}
		r.upTo = barrier
	}
	if r.holders || (barrier == nil && l.exclusives == 0) {
		return false
	}
	r.holders = true
	for h := range l.holders.from(nil) {
		var next *claim
		if h.owner != nil {
			if h.owner == added.owner {
				return true
			}
			next = h.owner.waiting
		}
		if !cs.push(next, i, l) {
			break
		}
	}
	return false
}

// push counts a step, adds w unless it is nil or seen, and reports whether
// the search may go on.
func (cs *cycleSearch) push(w *claim, parent int, on *lock) bool {
	if w != nil && !cs.seen[w] {
		cs.seen[w] = true
		cs.nodes = append(cs.nodes, searchNode{w, parent, on})
	}
	cs.steps++
	return cs.steps <= maxSearchSteps
}

// path lists the waiters from the first node to node i, which waits on l.
func (cs *cycleSearch) path(i int, l *lock) (cycle []api.CycleStep) {
	for i >= 0 {
		n := cs.nodes[i]
		cycle = append(cycle, n.waiter.stepOn(l))
		i, l = n.parent, n.on
	}
	slices.Reverse(cycle)
	return cycle
}

func (c *claim) stepOn(l *lock) api.CycleStep {
	return api.CycleStep{Owner: c.ownerName(), Label: c.label, WaitsFor: l.name}
}
