package fsm

import (
	"iter"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/picketlock/picket/api"
)

// contention indexes the waiters, so that a reader finds the longest queues and
// the oldest waits without a scan. No rule reads it. It is derived, and is not
// part of a snapshot or of the stored format.
type contention struct {
	queues *btree.BTreeG[rankedQueue]
	byKey  map[string]*keyWaiters
}

// rankedQueue is a lock's place among the queues.
type rankedQueue struct {
	waiters int
	lock    *lock
}

func longerQueue(a, b rankedQueue) bool {
	if a.waiters != b.waiters {
		return a.waiters > b.waiters
	}
	return a.lock.name < b.lock.name
}

// waitTally counts the waiters of one key. With the sum of their starts, their
// total wait takes one multiplication.
type waitTally struct {
	key     string
	waiters int64
	beganMs int64
}

func (t *waitTally) add(c *claim, sign int64) {
	t.waiters += sign
	t.beganMs += sign * c.began.Milliseconds()
}

// keyWaiters is all the waiters of one key.
type keyWaiters struct {
	waitTally
	byArrival btree.Map[uint64, *claim]
}

func newContention() contention {
	return contention{queues: btree.NewBTreeGOptions(longerQueue, btree.Options{NoLocks: true}), byKey: map[string]*keyWaiters{}}
}

// track records that c has just joined its locks' queues if sign is 1, or left
// them if sign is -1.
func (x *contention) track(c *claim, sign int64) {
	for _, l := range c.locks {
		now := l.waiterCount()
		if now > 0 {
			x.queues.Set(rankedQueue{now, l})
			l.queue.tally(c, sign)
		}
		if before := now - int(sign); before > 0 {
			x.queues.Delete(rankedQueue{before, l})
		}
	}
	own := x.byKey[c.key]
	if own == nil {
		own = &keyWaiters{waitTally: waitTally{key: c.key}}
		x.byKey[c.key] = own
	}
	switch own.add(c, sign); {
	case own.waiters == 0:
		delete(x.byKey, c.key)
	case sign > 0:
		own.byArrival.Set(c.arrival, c)
	default:
		own.byArrival.Delete(c.arrival)
	}
}

func (q *queue) tally(c *claim, sign int64) {
	i := slices.IndexFunc(q.byKey, func(t waitTally) bool { return t.key == c.key })
	if i < 0 {
		i, q.byKey = len(q.byKey), append(q.byKey, waitTally{key: c.key})
	}
	if q.byKey[i].add(c, sign); q.byKey[i].waiters == 0 {
		q.byKey = slices.Delete(q.byKey, i, i+1)
	}
}

// Waits sums up the claims of one key that wait now.
type Waits struct {
	Key     string
	Waiters int64
	// TotalMs is how long they have waited, in all.
	TotalMs int64
}

func (s *State) waits(t waitTally) Waits {
	return Waits{t.key, t.waiters, t.waiters*s.now.Milliseconds() - t.beganMs}
}

// Queue describes the waiters of one lock.
type Queue struct {
	Lock    string
	Waiters int
	ByKey   []Waits
}

// Queues yields the queues, longest first, that come after a given one. The zero
// Queue comes before all. Unlike Events, it needs the lock that guards the state.
func (s *State) Queues(after Queue) iter.Seq[Queue] {
	return func(yield func(Queue) bool) {
		visit := func(r rankedQueue) bool { return r.lock.name == after.Lock || yield(s.queueView(r.lock)) }
		if after.Lock == "" {
			s.contention.queues.Scan(visit)
		} else {
			s.contention.queues.Ascend(rankedQueue{after.Waiters, &lock{name: after.Lock}}, visit)
		}
	}
}

func (s *State) queueView(l *lock) Queue {
	view := Queue{Lock: l.name, Waiters: l.waiterCount(), ByKey: make([]Waits, len(l.queue.byKey))}
	for i, t := range l.queue.byKey {
		view.ByKey[i] = s.waits(t)
	}
	return view
}

// WaitsByKey yields each key's waits, with the wall time at which the oldest
// began. It needs the lock that guards the state.
func (s *State) WaitsByKey() iter.Seq2[Waits, time.Time] {
	return func(yield func(Waits, time.Time) bool) {
		for _, own := range s.contention.byKey {
			_, oldest, _ := own.byArrival.Min()
			if !yield(s.waits(own.waitTally), wallTime(oldest.beganWall)) {
				return
			}
		}
	}
}

// FirstHolder returns the holder of a lock that has the lowest token, or nil.
func (s *State) FirstHolder(name string) *api.Holder {
	if l, ok := s.locks.Get(name); ok && l.tokens > 0 {
		return &s.holderViews(l, 1)[0]
	}
	return nil
}

func (ck *checker) contention(s *State, all map[*claim]bool) {
	type place struct {
		lock *lock // nil for all of a key's waiters
		key  string
	}
	want, queues := map[place]waitTally{}, map[*lock]bool{nil: true}
	for c := range all {
		if c.phase != waiting {
			continue
		}
		for _, l := range append([]*lock{nil}, c.locks...) {
			t := want[place{l, c.key}]
			t.key, queues[l] = c.key, true
			t.add(c, 1)
			want[place{l, c.key}] = t
		}
	}
	tallies := len(s.contention.byKey)
	for key, own := range s.contention.byKey {
		ck.that(own.waitTally == want[place{nil, key}] && int64(own.byArrival.Len()) == own.waiters, "the waiters of key %s are miscounted", key)
	}
	for _, r := range s.contention.queues.Items() {
		ck.that(queues[r.lock] && r.waiters == r.lock.waiterCount(), "the queue of %s has the wrong rank", r.lock.name)
		if r.lock.queue == nil {
			continue
		}
		for _, t := range r.lock.queue.byKey {
			tallies++
			ck.that(t == want[place{r.lock, t.key}], "%s miscounts the waiters of key %s", r.lock.name, t.key)
		}
	}
	ck.that(tallies == len(want) && s.contention.queues.Len() == len(queues)-1, "the index of waiters is incomplete")
}
