package activity

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	slotLength = 30 * time.Second
	// Window is the longest time for which activity is remembered.
	Window = 10 * slotLength

	// A slot counts at most maxPairs pairs of a lock and a key, for at most maxKeys keys.
	maxPairs = 2048
	maxKeys  = 1024
)

// counts are the figures that add up over time.
type counts [3]int64

// The indexes of counts.
const (
	waitMs = iota
	grants
	refusals
)

func (c *counts) add(more counts) {
	for i := range c {
		c[i] += more[i]
	}
}

// keyCounts is what one key did during a slot. The total is exact, whatever
// happens to byLock.
type keyCounts struct {
	total  counts
	byLock map[string]counts
}

// slot is the activity of slotLength. It never changes once a later slot exists.
type slot struct {
	start time.Time
	byKey map[string]*keyCounts
	pairs int
	// lossy says that some counts were dropped.
	lossy bool
}

func (s *slot) add(key string, locks []string, more counts) {
	own := s.byKey[key]
	if own == nil {
		if len(s.byKey) == maxKeys {
			s.lossy = true
			return
		}
		own = &keyCounts{byLock: map[string]counts{}}
		s.byKey[key] = own
	}
	own.total.add(more)
	for _, name := range locks {
		c, known := own.byLock[name]
		if !known {
			if s.pairs == maxPairs {
				s.evict()
			}
			s.pairs++
		}
		c.add(more)
		own.byLock[name] = c
	}
}

// evict drops at least half of the locks of the key that has the most, so a key
// that uses endless names costs the others nothing. It keeps the locks that are
// in the top sixth by any figure.
func (s *slot) evict() {
	var largest *keyCounts
	for _, own := range s.byKey {
		if largest == nil || len(own.byLock) > len(largest.byLock) {
			largest = own
		}
	}
	n := len(largest.byLock)
	var threshold counts
	values := make([]int64, 0, n)
	for figure := range threshold {
		values = values[:0]
		for _, c := range largest.byLock {
			values = append(values, c[figure])
		}
		slices.Sort(values)
		threshold[figure] = values[n-1-n/6]
	}
	kept := map[string]counts{} // a new map, since deleting frees no memory
	for name, c := range largest.byLock {
		if c[waitMs] > threshold[waitMs] || c[grants] > threshold[grants] || c[refusals] > threshold[refusals] {
			kept[name] = c
		}
	}
	largest.byLock, s.pairs, s.lossy = kept, s.pairs-n+len(kept), true
}

func (s *slot) clone() *slot {
	clone := &slot{start: s.start, byKey: make(map[string]*keyCounts, len(s.byKey)), lossy: s.lossy}
	for key, own := range s.byKey {
		clone.byKey[key] = &keyCounts{own.total, maps.Clone(own.byLock)}
	}
	return clone
}

// window is the slots of the last minutes. It is safe for concurrent use.
type window struct {
	mu    sync.Mutex
	slots []*slot // oldest first
	// since is the time from which nothing was missed. It is zero if nothing ever was.
	since time.Time
}

// oldestStart returns the start of the oldest slot that counts at a time.
func oldestStart(now time.Time) time.Time { return now.Truncate(slotLength).Add(slotLength - Window) }

// add counts activity at a time, which is no later than now.
func (w *window) add(now, at time.Time, key string, locks []string, more counts) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkClock(now)
	if n := len(w.slots); n == 0 || at.Sub(w.slots[n-1].start) >= slotLength {
		w.expire(now)
		w.slots = append(w.slots, &slot{start: at.Truncate(slotLength), byKey: map[string]*keyCounts{}})
	}
	w.slots[len(w.slots)-1].add(key, locks, more)
}

// checkClock starts afresh if the wall clock was set back, since slots in the
// future would not expire.
func (w *window) checkClock(now time.Time) {
	if n := len(w.slots); n > 0 && w.slots[n-1].start.Sub(now) > slotLength {
		w.slots, w.since = nil, now
	}
}

func (w *window) expire(now time.Time) {
	oldest := oldestStart(now)
	w.slots = slices.DeleteFunc(w.slots, func(s *slot) bool { return s.start.Before(oldest) })
}

// restart forgets everything, and counts from a time.
func (w *window) restart(since time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.slots, w.since = nil, since
}

// read returns slots that will not change, and how far back they are complete.
// It holds the lock only to copy the newest.
func (w *window) read(now time.Time) ([]*slot, time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkClock(now)
	w.expire(now)
	slots := slices.Clone(w.slots)
	if n := len(slots); n > 0 {
		slots[n-1] = slots[n-1].clone()
	}
	return slots, max(0, min(now.Sub(oldestStart(now)), now.Sub(w.since)))
}
