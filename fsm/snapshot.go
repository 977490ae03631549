package fsm

import (
	"cmp"
	"fmt"
	"io"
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

// Snapshot copies only what can change, and shares the rest.
func (s *State) Snapshot() *Snapshot {
	snap := &Snapshot{
		sessions: make([]sessionCopy, 0, s.sessions.Len()),
		locks:    make([]lockCopy, 0, s.locks.Len()),
		claims:   make([]claimCopy, 0, s.holders+s.waiters),
		buckets:  slices.Clone(s.tombstones.buckets),
		events:   s.history.events,
	}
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
	for _, l := range s.dirty {
		if !l.idle() {
			snap.dirty = append(snap.dirty, l.name)
		}
	}
	snap.header = snapshotHeader{
		s.counters, s.history.revision,
		len(snap.sessions), len(snap.locks), len(snap.claims), len(snap.dirty), len(snap.buckets), len(snap.events),
	}
	return snap
}

// copyClaims copies each claim once, under the first of its locks.
func (snap *Snapshot) copyClaims(l *lock, set *claimSet) {
	for c := range set.from(nil) {
		if c.locks[0] == l {
			snap.claims = append(snap.claims, claimCopy{c, c.arrival, c.progress})
		}
	}
}

// WriteTo writes the snapshot in the form that Restore reads.
func (snap *Snapshot) WriteTo(w io.Writer) (int64, error) {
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
	f.flush()
	return f.written, f.err
}

// Restore reads a snapshot. It returns all of the state or an error.
func Restore(r io.Reader) (*State, error) {
	var version [1]byte
	if _, err := io.ReadFull(r, version[:]); err != nil {
		return nil, truncated(err)
	}
	if err := checkVersion(version[0]); err != nil {
		return nil, err
	}
	s, f := New(), frameReader{codec: codec{format: int(version[0]), reading: true}, r: r}
	h := snapshotHeader{counters: counters{format: f.format}}
	f.next().header(&h)
	s.counters, s.history.revision = h.counters, h.revision-uint64(h.events)
	for _, part := range []struct {
		count int
		read  func(*codec)
	}{
		{h.sessions, s.restoreSession}, {h.locks, s.restoreLock}, {h.claims, s.restoreClaim},
		{h.dirty, s.restoreDirty}, {h.buckets, s.restoreBucket}, {h.events, s.restoreEvent},
	} {
		for i := 0; i < part.count && f.err == nil; i++ {
			part.read(f.next())
		}
	}
	if !f.require(len(f.buf) == 0) {
		return nil, f.err
	}
	return s, nil
}

func truncated(err error) error { return fmt.Errorf("cut short: %w", err) }

func (s *State) restoreSession(c *codec) {
	sess := new(session)
	c.session(&sess.sessionRecord, &sess.arrival)
	s.sessions.Load(sess.id, sess)
	s.deadlines.set(sess, sess.until)
}

func (s *State) restoreLock(c *codec) {
	l := new(lock)
	c.lock(&l.name, &l.revision)
	s.locks.Load(l.name, l)
}

func (s *State) restoreClaim(c *codec) {
	var links claimLinks
	cl := &claim{progress: progress{permits: 1}}
	c.claim(cl, &cl.progress, &links)
	cl.locks = make([]*lock, len(links.locks))
	for i, name := range links.locks {
		cl.locks[i], _ = s.locks.Get(name)
	}
	cl.session, _ = s.sessions.Get(links.session)
	if !c.require(!slices.Contains(cl.locks, nil) && (cl.session != nil) == (links.session != "")) {
		return
	}
	if cl.session != nil {
		cl.owner = cl.session.ownerNamed(links.owner)
	}
	if cl.phase != inMinHold {
		s.register(cl)
	}
	blocker := cl.blocker
	cl.blocker = noBlocker
	s.attach(cl)
	cl.block(blocker)
}

func (s *State) restoreDirty(c *codec) {
	var name string
	c.text(&name)
	if l, ok := s.locks.Get(name); c.require(ok) {
		l.dirty = true
		s.dirty = append(s.dirty, l)
	}
}

func (s *State) restoreBucket(c *codec) {
	var b bucket
	c.bucket(&b)
	s.tombstones.buckets = append(s.tombstones.buckets, b)
	for _, r := range b.records {
		s.tombstones.index[r.hash] = r.ending
	}
}

func (s *State) restoreEvent(c *codec) {
	e := new(event)
	c.event(e)
	s.history.add(e)
}
