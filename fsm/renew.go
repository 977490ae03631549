package fsm

// A renewal may extend an overdue lease that no entry has ended yet. That is
// safe, because its locks are granted to nobody else until an entry ends it.

func (s *State) renew(cmd *Command) Result {
	c := s.claims[cmd.ID]
	switch {
	case c == nil:
		end, _ := s.tombstones.get(claimID, cmd.ID)
		return Result{Refusal: claimEnded(end.how)}
	case !cmd.Caller.mayUse(c.key):
		return Result{Refusal: forbidden("claim")}
	case c.phase == waiting:
		return Result{Refusal: s.stillWaiting(c)}
	case c.session != nil:
		s.extendSession(c.session)
		return c.renewed()
	}
	c.extend(s.now)
	if s.endIfOverdue(c) { // no renewal extends a maximum hold
		return Result{Refusal: claimEnded(outcomeMaxHold)}
	}
	s.deadlines.schedule(c)
	return c.renewed()
}

func (c *claim) renewed() Result {
	result := c.granted()
	result.Locks = c.names()
	return result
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
	sess.until = s.now + sess.ttl
	s.deadlines.set(sess, sess.until)
}
