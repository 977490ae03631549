package fsm

import (
	"math"

	"github.com/tidwall/btree"
)

// lock is the state of a name that somebody holds or waits for.
type lock struct {
	name     string
	revision uint64 // of the last event on it
	holders  claimSet
	// tokens counts the holders with re-entries as one. While exclusives is
	// above zero, it is 1.
	tokens     int32
	exclusives int32
	limits     *btree.Map[int32, int] // how many holders have each limit; nil if none has
	queue      *queue                 // nil if nobody waits
	// permits is the sum over the tokens. A token counts the most permits that any
	// of its claims has.
	permits int32
	dirty   bool // it is in State.dirty
}

// queue is a lock's waiters, with subsets that answer each question about
// them without a scan.
type queue struct {
	all       claimSet
	exclusive claimSet
	limited   claimSet
	multi     claimSet // they wait for other locks too
	blocked   claimSet // this lock is their blocker
	byKey     []waitTally
}

func (l *lock) idle() bool { return l.queue == nil && l.tokens == 0 }

func (l *lock) waiterCount() int {
	if l.queue == nil {
		return 0
	}
	return l.queue.all.len()
}

// allows reports whether this lock's holders and queue let c be granted. Every
// grant of a new token passes this check on each of its locks.
//
// Invariants: an exclusive holder shares the lock with no other token; the
// holders' permits never sum past the lowest of their limits; and no claim overtakes a
// waiter that it conflicts with.
func (l *lock) allows(c *claim) bool {
	if q := l.queue; q != nil {
		// A claim with a limit competes with every other claim, shared or not.
		// It neither overtakes nor is overtaken, or one of them could starve:
		// a claim for one permit waits behind a claim for many.
		if !c.shared || c.limit > 0 {
			if q.all.anyPrecedes(c) {
				return false
			}
		} else if q.exclusive.anyPrecedes(c) || q.limited.anyPrecedes(c) {
			return false
		}
	}
	if !c.shared {
		return l.tokens == 0
	}
	return l.exclusives == 0 && c.permits <= l.capacity(c.limit)-l.permits
}

// capacity returns how many permits may be held once a claim with this limit does.
func (l *lock) capacity(limit int32) int32 {
	if limit == 0 {
		limit = math.MaxInt32
	}
	if l.limits != nil {
		lowest, _, _ := l.limits.Min()
		return min(limit, lowest)
	}
	return limit
}

// holder returns the last holder with the token, or nil.
func (l *lock) holder(token uint64) *claim {
	c := l.holders.one
	if l.holders.tree != nil {
		c = l.holders.lastUpTo(&claim{priority: math.MinInt32, timer: timer{arrival: math.MaxUint64}, progress: progress{token: token}})
	}
	if c == nil || c.token != token {
		return nil
	}
	return c
}

// permitsOf returns how many permits the token holds; zero if it is no holder's.
func (l *lock) permitsOf(token uint64) int32 {
	c := l.holders.one
	if l.holders.tree != nil {
		c = l.holders.firstFrom(&claim{priority: math.MaxInt32, progress: progress{token: token, permits: math.MaxInt32}})
	}
	if c == nil || c.token != token {
		return 0
	}
	return c.permits
}

func (l *lock) addHolder(c *claim) {
	others := l.permitsOf(c.token)
	if others == 0 {
		l.tokens++
	}
	l.permits += max(c.permits-others, 0)
	l.holders.add(c)
	l.count(c, 1)
}

func (l *lock) removeHolder(c *claim) {
	l.holders.remove(c)
	others := l.permitsOf(c.token)
	if others == 0 {
		l.tokens--
	}
	l.permits -= max(c.permits-others, 0)
	l.count(c, -1)
}

func (l *lock) count(c *claim, delta int) {
	if !c.shared {
		l.exclusives += int32(delta)
	}
	if c.limit == 0 {
		return
	}
	if l.limits == nil {
		l.limits = new(btree.Map[int32, int])
	}
	if n, _ := l.limits.Get(c.limit); n+delta > 0 {
		l.limits.Set(c.limit, n+delta)
	} else if l.limits.Delete(c.limit); l.limits.Len() == 0 {
		l.limits = nil
	}
}

// putWaiter adds c to the queue or removes it. State.block maintains the blocked set.
func (l *lock) putWaiter(c *claim, member bool) {
	if l.queue == nil {
		l.queue = new(queue)
	}
	q := l.queue
	q.all.put(c, member)
	if !c.shared {
		q.exclusive.put(c, member)
	}
	if c.limit > 0 {
		q.limited.put(c, member)
	}
	if len(c.locks) > 1 {
		q.multi.put(c, member)
	}
	if q.all.len() == 0 {
		l.queue = nil
	}
}
