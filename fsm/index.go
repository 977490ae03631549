package fsm

// A claim is reachable from its locks, its session, its owner, the deadline
// heap and the table of ids. The functions here keep those in step, for the
// rules and for Restore alike.

// register makes a new claim known by its id, to its session and to its owner.
func (s *State) register(c *claim) {
	s.claims[c.id] = c
	if c.session != nil {
		c.session.add(c)
	}
}

func (s *State) unregister(c *claim) {
	delete(s.claims, c.id)
	if c.session != nil {
		c.session.remove(c)
	}
}

// attach puts a claim among its locks' waiters or holders, by its phase.
func (s *State) attach(c *claim) {
	s.work += len(c.locks)
	s.claimSum += c.digest()
	s.ledger.charge(c.key, c.usage(), 1)
	if c.phase == waiting {
		s.waiters++
		for _, l := range c.locks {
			l.putWaiter(c, true)
		}
		s.contention.track(c, 1)
		if c.session == nil && c.abandonAt == 0 {
			s.connected[c] = struct{}{}
		}
	} else {
		s.holders++
		for _, l := range c.locks {
			l.addHolder(c)
		}
	}
	s.trackOwner(c, true)
	s.deadlines.schedule(c)
}

// detach undoes attach, except for the deadline, and marks the locks dirty so
// that grantWaiters examines their queues.
func (s *State) detach(c *claim) {
	s.work += len(c.locks)
	s.claimSum -= c.digest()
	s.ledger.charge(c.key, c.usage(), -1)
	if c.phase == waiting {
		s.waiters--
		s.block(c, noBlocker)
		for _, l := range c.locks {
			l.putWaiter(c, false)
		}
		s.contention.track(c, -1)
		delete(s.connected, c)
	} else {
		s.holders--
		for _, l := range c.locks {
			l.removeHolder(c)
		}
	}
	s.trackOwner(c, false)
	for _, l := range c.locks {
		s.markDirty(l)
	}
}

// discard removes the last trace of a claim, and of locks that only it used.
func (s *State) discard(c *claim) {
	s.detach(c)
	s.deadlines.clear(c)
	for _, l := range c.locks {
		if l.idle() {
			s.locks.Delete(l.name)
		}
	}
}

func (s *State) markDirty(l *lock) {
	if l.queue != nil && !l.dirty {
		l.dirty = true
		s.dirty = append(s.dirty, l)
	}
}

// trackOwner records that c was just attached or detached.
func (s *State) trackOwner(c *claim, attached bool) {
	o := c.owner
	if o == nil {
		return
	}
	if o.holdsAndWaits() {
		s.holdingWaiters--
	}
	switch {
	case c.phase == waiting && attached:
		o.waiting = c
	case c.phase == waiting:
		o.waiting = nil
	case attached:
		for _, l := range c.locks {
			o.held[l] = c.token
		}
	case c.locks[0].holder(c.token) == nil: // its last entry
		for _, l := range c.locks {
			delete(o.held, l)
		}
	}
	if o.holdsAndWaits() {
		s.holdingWaiters++
	}
}
