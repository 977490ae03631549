package fsm

import (
	"fmt"
	"io"
	"slices"
)

// maxPresized bounds what Restore allocates on the word of a header.
const maxPresized = 1 << 21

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
	s.keyspace.keyspaceCounters = h.keyspace.keyspaceCounters
	s.claims = make(map[string]*claim, min(max(h.claims, 0), maxPresized))
	for _, part := range []struct {
		count int
		read  func(*codec)
	}{
		{h.sessions, s.restoreSession}, {h.locks, s.restoreLock}, {h.claims, s.restoreClaim},
		{h.dirty, s.restoreDirty}, {h.buckets, s.restoreBucket}, {h.events, s.restoreEvent},
		{h.keyspace.keys, s.restoreKey}, {h.keyspace.scripts, s.restoreScript},
		{h.keyspace.connections[recent], s.keyspace.generations[recent].restore},
		{h.keyspace.connections[older], s.keyspace.generations[older].restore},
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
	s.ledger.charge(sess.key, sess.usage(), 1)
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
	} else {
		s.minHolds[cl] = struct{}{}
	}
	blocker := cl.blocker
	cl.blocker = noBlocker
	s.attach(cl)
	s.block(cl, blocker)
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
	b := new(bucket)
	c.bucket(b)
	s.tombstones.addBucket(b)
	for _, r := range b.records {
		s.tombstones.index[r.hash] = r.ending
	}
}

func (s *State) restoreEvent(c *codec) {
	e := new(event)
	c.event(e)
	s.history.add(e)
}
