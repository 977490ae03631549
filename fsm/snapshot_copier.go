package fsm

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
)

// copySlice is how many records a copier visits each time it holds the lock.
const copySlice = 512

// locker is a sync.Locker. The caller owns it: this package has no concurrency of
// its own.
type locker interface {
	Lock()
	Unlock()
}

// copier copies a state as it was at one moment, while entries go on changing it.
// It walks the live state, and then replaces what has changed by the saved values.
//
// Invariant: while a copier is open, no claim, session, lock or Redis key is changed
// or removed until saveClaim, saveSession, saveLock or saveKey has seen it. So whatever
// is not saved is unchanged, and is still there for the walk to find.
type copier struct {
	state *State
	mu    locker // guards state, and the maps until closed
	// Claims, sessions and keys with a later arrival are not in the snapshot.
	lastArrival uint64

	claims   map[*claim]progress
	sessions map[*session]sessionRecord
	locks    map[string]uint64    // the revision; zero if the lock did not exist
	keys     map[uint64]keyRecord // by arrival

	slice, visited int
	closed         bool
}

// BeginSnapshot returns a snapshot of the state as it is now, without copying its
// claims, locks or sessions yet. mu is the lock that gives Apply exclusive use of
// the state, and the caller must hold it.
//
// The caller must then call WriteTo or Close, or both, from one goroutine that
// does not hold mu. WriteTo takes mu for short spans, so entries can apply meanwhile.
func (s *State) BeginSnapshot(mu locker) *Snapshot {
	snap := s.newSnapshot()
	snap.copier = &copier{
		state: s, mu: mu, lastArrival: s.lastArrival, slice: copySlice,
		claims: map[*claim]progress{}, sessions: map[*session]sessionRecord{}, locks: map[string]uint64{},
		keys: map[uint64]keyRecord{},
	}
	for i, g := range s.keyspace.generations {
		snap.keyspace.connections[i] = g.frozen()
	}
	s.copiers = append(s.copiers, snap.copier)
	return snap
}

// Close stops the state from saving old values for a snapshot that will not be
// written. It does nothing after WriteTo, or on a snapshot from State.Snapshot.
func (snap *Snapshot) Close() {
	if cp := snap.copier; cp != nil && !cp.closed {
		cp.mu.Lock()
		defer cp.mu.Unlock()
		cp.closeLocked()
	}
}

func (cp *copier) closeLocked() {
	cp.closed = true
	cp.state.copiers = slices.DeleteFunc(cp.state.copiers, func(other *copier) bool { return other == cp })
}

func (s *State) saveClaim(c *claim) {
	for _, cp := range s.copiers {
		if _, saved := cp.claims[c]; !saved && c.arrival <= cp.lastArrival {
			cp.claims[c] = c.progress
		}
	}
}

func (s *State) saveSession(sess *session) {
	for _, cp := range s.copiers {
		if _, saved := cp.sessions[sess]; !saved && sess.arrival <= cp.lastArrival {
			cp.sessions[sess] = sess.sessionRecord
		}
	}
}

func (s *State) saveKey(k *redisKey) {
	for _, cp := range s.copiers {
		if _, saved := cp.keys[k.arrival]; !saved && k.arrival <= cp.lastArrival {
			cp.keys[k.arrival] = k.record()
		}
	}
}

// saveLock is called for each event, and for each that a helper key leaves out. That
// covers a lock's whole life: the step that creates or removes one has an event, and
// a new lock has revision zero.
func (s *State) saveLock(l *lock) {
	for _, cp := range s.copiers {
		if _, saved := cp.locks[l.name]; !saved {
			cp.locks[l.name] = l.revision
		}
	}
}

// copyInto completes the snapshot, and closes the copier.
func (cp *copier) copyInto(snap *Snapshot) {
	snap.allocate()
	cp.mu.Lock()
	cp.walkClaims(snap)
	cp.walkKeys(snap)
	walkTree(cp, cp.state.sessions.Ascend, func(sess *session) {
		if sess.arrival <= cp.lastArrival {
			snap.sessions = append(snap.sessions, sessionCopy{sess.sessionRecord, sess.arrival})
		}
	})
	walkTree(cp, cp.state.locks.Ascend, func(l *lock) {
		if _, saved := cp.locks[l.name]; !saved {
			snap.locks = append(snap.locks, lockCopy{l.name, l.revision})
		}
	})
	cp.closeLocked()
	cp.mu.Unlock()
	cp.putBackSaved(snap)
}

// pause lets waiting entries apply.
func (cp *copier) pause() {
	cp.visited = 0
	cp.mu.Unlock()
	runtime.Gosched()
	cp.mu.Lock()
}

// step counts one record, and pauses at the end of a slice.
func (cp *copier) step() {
	if cp.visited++; cp.visited >= cp.slice {
		cp.pause()
	}
}

// walkClaims relies on the language's promise that a range over a map yields, once,
// every entry that is there throughout, however the map changes meanwhile.
func (cp *copier) walkClaims(snap *Snapshot) {
	visit := func(c *claim) {
		if c.arrival <= cp.lastArrival {
			snap.claims = append(snap.claims, claimCopy{c, c.arrival, c.progress})
		}
		cp.step()
	}
	for _, c := range cp.state.claims {
		visit(c)
	}
	for c := range cp.state.minHolds {
		visit(c)
	}
}

// walkKeys relies on the same promise.
func (cp *copier) walkKeys(snap *Snapshot) {
	for _, k := range cp.state.keyspace.keys {
		if k.arrival <= cp.lastArrival {
			snap.keyspace.keys = append(snap.keyspace.keys, k.record())
		}
		cp.step()
	}
}

// walkTree visits a B-tree in order. A B-tree must not change during a scan, so
// each slice is a scan of its own, from the first key that is still to be visited.
func walkTree[V any](cp *copier, ascend func(from string, each func(string, V) bool), visit func(V)) {
	for from, more := "", true; more; cp.pause() {
		more = false
		ascend(from, func(key string, value V) bool {
			if cp.visited >= cp.slice {
				from, more = key, true
				return false
			}
			cp.visited++
			visit(value)
			return true
		})
	}
}

// putBackSaved replaces what the walk found by the saved values. The copier is
// closed, so this needs no lock.
func (cp *copier) putBackSaved(snap *Snapshot) {
	snap.claims = slices.DeleteFunc(snap.claims, func(c claimCopy) bool {
		_, saved := cp.claims[c.claim]
		return saved
	})
	for c, old := range cp.claims {
		snap.claims = append(snap.claims, claimCopy{c, c.arrival, old})
	}

	keys := slices.DeleteFunc(snap.keyspace.keys, func(k keyRecord) bool {
		_, saved := cp.keys[k.arrival]
		return saved
	})
	snap.keyspace.keys = slices.AppendSeq(keys, maps.Values(cp.keys))

	savedSessions := map[uint64]bool{}
	for sess := range cp.sessions {
		savedSessions[sess.arrival] = true
	}
	snap.sessions = slices.DeleteFunc(snap.sessions, func(sess sessionCopy) bool { return savedSessions[sess.arrival] })
	for sess, old := range cp.sessions {
		snap.sessions = append(snap.sessions, sessionCopy{old, sess.arrival})
	}
	slices.SortStableFunc(snap.sessions, func(a, b sessionCopy) int { return cmp.Compare(a.id, b.id) })

	// The walk skipped the locks that had changed. One that changed only later is
	// now listed twice, with equal values. A stable sort is quick on a list that is
	// nearly in order.
	for name, revision := range cp.locks {
		if revision > 0 {
			snap.locks = append(snap.locks, lockCopy{name, revision})
		}
	}
	slices.SortStableFunc(snap.locks, func(a, b lockCopy) int { return cmp.Compare(a.name, b.name) })
	snap.locks = slices.Compact(snap.locks)
}
