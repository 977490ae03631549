package fsm

// A renewal may extend an overdue lease that no entry has ended yet. That is
// safe, because its locks are granted to nobody else until an entry ends it.

// renew extends a holder's lease, and applies the command's change if it is new.
//
// Invariant: changes apply in the order of their numbers, each at most once, so
// no retry or late duplicate brings back an older TTL or value.
func (s *State) renew(cmd *Command) Result {
	c, change := s.claims[cmd.ID], cmd.Change
	if c != nil && change.Value != nil {
		s.work += len(c.locks)
	}
	switch {
	case c == nil:
		end, _ := s.tombstones.get(claimID, cmd.ID)
		return Result{Refusal: claimEnded(end.how)}
	case !cmd.Caller.mayUse(c.key):
		return Result{Refusal: forbidden("claim")}
	case c.session != nil && change.TTL != 0:
		return Result{Refusal: invalid("ttl_ms", "ttl_ms cannot be set on a session's claim: the claim uses the session's lease")}
	case c.phase == waiting:
		return Result{Refusal: s.stillWaiting(c)}
	case change.Seq == c.changeSeq && !c.reflects(change):
		// Success with this number in the reply would acknowledge a lost change.
		return Result{Refusal: seqReused(change.Seq)}
	}
	if change.Seq > c.changeSeq && change.Value != nil {
		if err := s.checkGrowth(c.key, usage{bytes: len(*change.Value) - len(c.value)}); err != nil {
			return Result{Refusal: err}
		}
	}

	s.saveClaim(c)
	isNew := change.Seq > c.changeSeq
	if isNew && change.TTL != 0 {
		c.ttl = change.TTL
	}
	if c.session != nil {
		s.extendSession(c.session)
	} else {
		c.extend(s.now)
		if s.endIfOverdue(c) { // no renewal extends a maximum hold
			return Result{Refusal: claimEnded(outcomeMaxHold)}
		}
		s.deadlines.schedule(c)
	}
	if isNew {
		s.finishChange(c, change)
	}
	result := c.granted()
	result.Locks = c.names()
	return result
}

// reflects reports whether the claim has the TTL and the value that a change sets.
func (c *claim) reflects(change Change) bool {
	return (change.TTL == 0 || change.TTL == c.ttl) && (change.Value == nil || *change.Value == c.value)
}

// finishChange records the change's number, and publishes its value if it has one.
func (s *State) finishChange(c *claim, change Change) {
	s.claimSum -= c.digest()
	c.changeSeq = change.Seq
	s.claimSum += c.digest()
	if change.Value != nil {
		s.ledger.charge(c.key, usage{bytes: len(*change.Value) - len(c.value)}, 1)
		c.value = *change.Value
		s.record(c, event{kind: eventUpdated})
	}
}

func (s *State) renewSession(cmd *Command) Result {
	sess, ok := s.sessions.Get(cmd.ID)
	if !ok {
		end, _ := s.tombstones.get(sessionID, cmd.ID)
		return Result{Refusal: sessionEnded(end.how)}
	}
	if !cmd.Caller.mayUse(sess.key) {
		return Result{Refusal: forbidden("session")}
	}
	s.extendSession(sess)
	return Result{Deadline: sess.until, Claims: sess.claimIDs()}
}

func (s *State) extendSession(sess *session) {
	s.saveSession(sess)
	sess.until = s.now + sess.ttl
	s.deadlines.set(sess, sess.until)
}
