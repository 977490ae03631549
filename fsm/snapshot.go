package fsm

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"
)

// Snapshot is a private copy of a State. It can be written out while the
// state moves on. Equal states write equal bytes.
type Snapshot struct {
	header   snapshotHeader
	sessions []sessionCopy
	locks    []lockCopy
	claims   []claimCopy
	dirty    []string
	buckets  []bucket
	events   []*event
	keyspace keyspaceCopy

	copier *copier // nil unless it comes from BeginSnapshot
}

type sessionCopy struct {
	sessionRecord
	arrival uint64
}

type lockCopy struct {
	name     string
	revision uint64
}

type claimCopy struct {
	claim   *claim // for the fields that never change
	arrival uint64
	progress
}

// Snapshot copies the state in one step, which takes time in proportion to its
// size. BeginSnapshot gives the same bytes without that pause.
func (s *State) Snapshot() *Snapshot {
	snap := s.newSnapshot()
	snap.allocate()
	s.sessions.Scan(func(_ string, sess *session) bool {
		snap.sessions = append(snap.sessions, sessionCopy{sess.sessionRecord, sess.arrival})
		return true
	})
	s.locks.Scan(func(name string, l *lock) bool {
		snap.locks = append(snap.locks, lockCopy{name, l.revision})
		snap.copyClaims(l, &l.holders)
		if l.queue != nil {
			snap.copyClaims(l, &l.queue.all)
		}
		return true
	})
	for i, g := range s.keyspace.generations {
		snap.keyspace.connections[i] = slices.Values(g.byID.Values())
	}
	for _, k := range s.keyspace.keys {
		snap.keyspace.keys = append(snap.keyspace.keys, k.record())
	}
	return snap
}

// newSnapshot returns a snapshot without its sessions, locks, claims, Redis keys and
// connections. It shares the tombstones and the events, which are only ever appended to.
func (s *State) newSnapshot() *Snapshot {
	snap := &Snapshot{buckets: s.tombstones.copyBuckets(), events: s.history.events}
	for _, l := range s.dirty {
		if !l.idle() {
			snap.dirty = append(snap.dirty, l.name)
		}
	}
	snap.header = snapshotHeader{
		s.counters, s.history.revision,
		s.sessions.Len(), s.locks.Len(), s.holders + s.waiters - len(s.keyspace.keys), len(snap.dirty), len(snap.buckets), len(snap.events),
		s.keyspace.header(),
	}
	snap.keyspace.scripts = slices.Collect(maps.Values(s.keyspace.scripts))
	return snap
}

func (snap *Snapshot) allocate() {
	snap.sessions = make([]sessionCopy, 0, snap.header.sessions)
	snap.locks = make([]lockCopy, 0, snap.header.locks)
	snap.claims = make([]claimCopy, 0, snap.header.claims)
	snap.keyspace.keys = make([]keyRecord, 0, snap.header.keyspace.keys)
}

// copyClaims copies each claim once, under the first of its locks.
func (snap *Snapshot) copyClaims(l *lock, set *claimSet) {
	for c := range set.from(nil) {
		if c.locks[0] == l && c.phase != forKey {
			snap.claims = append(snap.claims, claimCopy{c, c.arrival, c.progress})
		}
	}
}

// WriteTo writes the snapshot in the form that Restore reads.
func (snap *Snapshot) WriteTo(w io.Writer) (int64, error) {
	if snap.copier != nil && !snap.copier.closed {
		snap.copier.copyInto(snap)
	}
	// A snapshot that cannot be restored must not replace the log.
	if h := &snap.header; len(snap.sessions) != h.sessions || len(snap.locks) != h.locks || len(snap.claims) != h.claims ||
		len(snap.keyspace.keys) != h.keyspace.keys {
		return 0, errors.New("the snapshot is incomplete, or was closed before it was written")
	}
	f := frameWriter{codec: codec{format: snap.header.format}, w: w}
	f.write([]byte{byte(f.format)})
	f.next().header(&snap.header)
	for i := range snap.sessions {
		f.next().session(&snap.sessions[i].sessionRecord, &snap.sessions[i].arrival)
	}
	for i := range snap.locks {
		f.next().lock(&snap.locks[i].name, &snap.locks[i].revision)
	}
	slices.SortFunc(snap.claims, func(a, b claimCopy) int { return cmp.Compare(a.arrival, b.arrival) })
	for i := range snap.claims {
		c := &snap.claims[i]
		links := claimLinks{locks: c.claim.names()}
		if c.phase != inMinHold {
			links.session, links.owner = c.claim.sessionID(), c.claim.ownerName()
		}
		f.next().claim(c.claim, &c.progress, &links)
	}
	for i := range snap.dirty {
		f.next().text(&snap.dirty[i])
	}
	for i := range snap.buckets {
		f.next().bucket(&snap.buckets[i])
	}
	for _, e := range snap.events {
		f.next().event(e)
	}
	snap.keyspace.write(&f)
	f.flush()
	return f.written, f.err
}
