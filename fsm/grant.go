package fsm

import "time"

// grantWaiters is the one routine that grants queued claims. Each waiter is
// filed under one lock that blocks it, and is examined only when it is the
// first so filed and that lock allows it. The cost therefore follows the
// claims that move, not the length of a queue.
func (s *State) grantWaiters() {
	for len(s.dirty) > 0 && !s.budgetExhausted() {
		l := s.dirty[0]
		if c := s.nextInLine(l); c != nil {
			s.tryGrant(c)
			continue
		}
		l.dirty, s.dirty[0] = false, nil
		s.dirty = s.dirty[1:]
	}
}

// nextInLine returns the first waiter filed under l, if l now allows it. If l
// still blocks that waiter, it blocks every later one too.
func (s *State) nextInLine(l *lock) *claim {
	if l.queue == nil || s.holdOff > 0 {
		return nil
	}
	if c := l.queue.blocked.first(); c != nil && l.allows(c) {
		return c
	}
	return nil
}

// tryGrant grants a waiter, or files it under the lock that now blocks it.
func (s *State) tryGrant(c *claim) {
	if s.endIfOverdue(c) {
		return
	}
	s.work += len(c.locks)
	s.block(c, s.blockerOf(c))
	if c.blocker != noBlocker || c.abandonAt > 0 {
		return
	}
	s.detach(c)
	s.grant(c, s.nextToken())
	s.out.Settled = append(s.out.Settled, Settlement{c.id, c.granted()})
}

// block files the waiter c under its lock number i, or under none.
func (s *State) block(c *claim, i int8) {
	s.saveClaim(c)
	if c.blocker != noBlocker {
		c.locks[c.blocker].queue.blocked.remove(c)
	}
	if c.blocker = i; i != noBlocker {
		c.locks[i].queue.blocked.add(c)
	}
}

// blockerOf returns the index of the first lock that does not allow c.
func (s *State) blockerOf(c *claim) int8 {
	if s.holdOff > 0 {
		return 0
	}
	for i, l := range c.locks {
		if !l.allows(c) {
			return int8(i)
		}
	}
	return noBlocker
}

// nextToken returns a new fencing token.
//
// Invariant: each token is above every earlier one, on any lock. The counter
// is replicated and never falls.
func (s *State) nextToken() uint64 {
	s.lastToken++
	return s.lastToken
}

// grant makes a holder of a registered claim that is in no queue.
func (s *State) grant(c *claim, token uint64) {
	s.saveClaim(c)
	waited := s.now - c.began
	c.phase, c.token = holding, token
	c.began, c.beganWall = s.now, s.entry.Wall
	c.until = 0 // the wait is over
	if c.session == nil {
		c.extend(s.now)
	}
	s.attach(c)
	s.record(c, event{kind: eventGranted, took: waited})
}

// disconnect notes that no request is open for c. A waiter outside a session is
// not granted while disconnected: no caller would learn of the grant, and its
// locks would stay taken for a whole lease.
func (s *State) disconnect(c *claim) {
	if _, ok := s.connected[c]; ok {
		s.saveClaim(c)
		delete(s.connected, c)
		c.abandonAt = s.now + abandonAfter
		s.deadlines.schedule(c)
	}
}

// reconnect notes that a request is open for the waiter c, and is willing to
// wait for so long. That may grant it.
func (s *State) reconnect(c *claim, wait time.Duration) {
	s.saveClaim(c)
	c.until = max(c.until, s.now+wait)
	if c.session == nil {
		s.connected[c] = struct{}{}
		c.abandonAt = 0
	}
	s.deadlines.schedule(c)
	if c.blocker == noBlocker {
		s.tryGrant(c)
	}
}
