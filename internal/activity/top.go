package activity

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
)

const (
	defaultRows = 20
	// Top reads the maxQueues longest queues, and lets entries apply after every queueSlice.
	maxQueues  = 20_000
	queueSlice = 250
)

// Top answers a valid request, from the locks that the reader may see.
func (t *Tracker) Top(reader *keys.Key, request *api.TopRequest) *api.Top {
	t.CatchUp()
	now := time.Now()
	r := report{reader: reader, request: request, locks: rows{}, keys: rows{}}
	history, historyWindow := t.history.read(now)
	refused, refusalsWindow := t.refusals.read(now)
	for _, s := range slices.Concat(history, refused) {
		r.addSlot(s)
	}
	r.addQueues(t.state)
	delete(r.keys, "") // claims made with keys off, or in format 1

	by, limit := cmp.Or(request.By, api.ByWaiters), defaultRows
	if request.Limit != nil {
		limit = int(*request.Limit)
	}
	top := &api.Top{
		By: by, Locks: r.locks.ranked(by, limit), Keys: r.keys.ranked(by, limit), Approximate: r.approximate,
		WindowMs: historyWindow.Milliseconds(), RefusalsWindowMs: refusalsWindow.Milliseconds(),
	}
	t.state.Read(func(s *fsm.State) {
		for i := range top.Locks {
			if holder := s.FirstHolder(top.Locks[i].Name); holder != nil {
				holder.Value = ""
				top.Locks[i].Holder = holder
			}
		}
	})
	return top
}

// report gathers the answer to one request.
//
// Invariant: no figure includes another key's activity on a lock that the reader
// may not see.
type report struct {
	reader      *keys.Key
	request     *api.TopRequest
	locks, keys rows
	approximate bool
}

func (r *report) wantsKey(key string) bool { return r.request.Key == "" || r.request.Key == key }

func (r *report) wantsLock(name string) bool {
	return strings.HasPrefix(name, r.request.Prefix) && r.reader.Allows(name)
}

// usesTotal reports whether a key's row is its exact total. If not, the row is
// the sum over the locks that the reader may see and has asked for.
func (r *report) usesTotal(key string) bool {
	return r.request.Prefix == "" && (len(r.reader.Prefixes) == 0 || key == r.reader.Name)
}

func (r *report) addSlot(s *slot) {
	r.approximate = r.approximate || s.lossy
	for key, own := range s.byKey {
		if !r.wantsKey(key) {
			continue
		}
		if r.usesTotal(key) {
			r.keys.add(key, 0, own.total)
		}
		for name, c := range own.byLock {
			if r.wantsLock(name) {
				r.addPair(name, key, 0, c)
			}
		}
	}
}

func (r *report) addPair(lock, key string, waiters int64, c counts) {
	r.locks.add(lock, waiters, c)
	if !r.usesTotal(key) {
		r.keys.add(key, waiters, c)
	}
}

func (r *report) addQueues(state State) {
	state.Read(func(s *fsm.State) {
		for waits := range s.WaitsByKey() {
			if r.wantsKey(waits.Key) && r.usesTotal(waits.Key) {
				r.keys.add(waits.Key, waits.Waiters, counts{waitMs: waits.TotalMs})
			}
		}
	})
	seen := map[string]bool{} // a queue that shrinks between slices comes up again
	var last fsm.Queue
	for range maxQueues / queueSlice {
		queues := readQueues(state, last)
		for _, q := range queues {
			if !seen[q.Lock] && r.wantsLock(q.Lock) {
				seen[q.Lock] = true
				r.addQueue(q)
			}
		}
		if len(queues) < queueSlice {
			return
		}
		last = queues[queueSlice-1]
	}
	r.approximate = true
}

func (r *report) addQueue(q fsm.Queue) {
	for _, waits := range q.ByKey {
		if r.wantsKey(waits.Key) {
			r.addPair(q.Lock, waits.Key, waits.Waiters, counts{waitMs: waits.TotalMs})
		}
	}
}

func readQueues(state State, after fsm.Queue) (queues []fsm.Queue) {
	state.Read(func(s *fsm.State) {
		for q := range s.Queues(after) {
			if queues = append(queues, q); len(queues) == queueSlice {
				break
			}
		}
	})
	return queues
}

// rows are the figures of locks, or of keys, by name.
type rows map[string]*api.TopRow

func (all rows) add(name string, waiters int64, c counts) {
	row := all[name]
	if row == nil {
		row = &api.TopRow{Name: name}
		all[name] = row
	}
	row.Waiters += waiters
	row.WaitTimeMs += c[waitMs]
	row.Grants += c[grants]
	row.Refusals += c[refusals]
}

// ranked returns the first rows by a figure. Among equals, the more contended comes first.
func (all rows) ranked(by api.TopOrder, limit int) []api.TopRow {
	order := func(a, b api.TopRow) int {
		return cmp.Or(
			cmp.Compare(figure(&b, by), figure(&a, by)),
			cmp.Compare(b.Waiters, a.Waiters), cmp.Compare(b.WaitTimeMs, a.WaitTimeMs),
			cmp.Compare(b.Refusals, a.Refusals), cmp.Compare(b.Grants, a.Grants), cmp.Compare(a.Name, b.Name))
	}
	top := make([]api.TopRow, 0, limit+1)
	for _, row := range all {
		if len(top) < limit || order(*row, top[limit-1]) < 0 {
			i, _ := slices.BinarySearchFunc(top, *row, order)
			top = slices.Insert(top, i, *row)
			top = top[:min(len(top), limit)]
		}
	}
	return top
}

func figure(row *api.TopRow, by api.TopOrder) int64 {
	switch by {
	case api.ByWaitTime:
		return row.WaitTimeMs
	case api.ByGrants:
		return row.Grants
	case api.ByRefusals:
		return row.Refusals
	default:
		return row.Waiters
	}
}
