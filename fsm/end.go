package fsm

import "github.com/picketlock/picket/api"

// cause is why a claim ends.
type cause struct {
	how        outcome
	session    outcome // how its session ended, with outcomeSessionEnded
	revocation *api.Revocation
}

// liveClaim returns the waiter or holder with the id, unless it is overdue.
func (s *State) liveClaim(id string) *claim {
	if c := s.claims[id]; c != nil && !s.endIfOverdue(c) {
		return c
	}
	return nil
}

// endIfOverdue takes a claim whose time is up, or whose session's is, to its
// next phase, and reports whether it did.
func (s *State) endIfOverdue(c *claim) bool {
	if c.phase != inMinHold && c.session != nil && s.due(c.session.until) {
		s.endSession(c.session, outcomeExpired)
		return true
	}
	at, ok := c.ownDeadline()
	switch {
	case !ok || !s.due(at):
		return false
	case c.phase == forKey:
		s.endKey(c, cause{how: outcomeExpired})
	case c.phase == inMinHold:
		s.endMinHold(c, cause{})
	case c.phase == waiting && at == c.until:
		s.end(c, cause{how: outcomeBusy})
	case c.phase == waiting:
		s.end(c, cause{how: outcomeAbandoned})
	case c.atMaxHold():
		s.end(c, cause{how: outcomeMaxHold})
	default:
		s.end(c, cause{how: outcomeExpired})
	}
	return true
}

// end ends a waiter or a holder. A holder within its minimum hold goes on
// blocking its locks, unless it was revoked.
//
// Invariant: an id that leaves s.claims gets a tombstone in the same step.
func (s *State) end(c *claim, why cause) {
	s.saveClaim(c)
	s.addTombstone(c.key, claimID, c.id, ending{why.how, fingerprint(c.names(), c.shared, c.sessionID(), c.permits)})
	s.unregister(c)
	ev := event{kind: eventEnded, cause: why, took: s.now - c.began}

	if c.phase == waiting {
		refusal := claimEnded(why.how)
		if why.how == outcomeBusy {
			refusal = s.busy(c.locks[max(s.blockerOf(c), 0)])
		}
		s.out.Settled = append(s.out.Settled, Settlement{c.id, Result{Refusal: refusal}})
		ev.kind = eventLeft
	} else if minEnd := c.began + c.minHold; !s.due(minEnd) && why.how != outcomeRevoked {
		s.work += len(c.locks)
		s.ledger.charge(c.key, c.usage(), -1)
		c.phase, c.until = inMinHold, minEnd
		s.ledger.charge(c.key, c.usage(), 1)
		s.minHolds[c] = struct{}{}
		s.deadlines.schedule(c)
		ev.minHoldLeft = minEnd - s.now
		s.record(c, ev)
		return
	}
	s.record(c, ev)
	s.discard(c)
	s.announceFree(c)
}

// endMinHold ends the minimum hold of a claim that has already ended.
func (s *State) endMinHold(c *claim, why cause) {
	s.saveClaim(c)
	delete(s.minHolds, c)
	s.record(c, event{kind: eventFreed, cause: why, took: s.now - c.began})
	s.discard(c)
	s.announceFree(c)
}

func (s *State) release(cmd *Command) Result {
	if c := s.liveClaim(cmd.ID); c != nil {
		if !cmd.Caller.mayUse(c.key) {
			return Result{Refusal: forbidden("claim")}
		}
		s.end(c, cause{how: outcomeReleased})
		return Result{}
	}
	switch how := s.tombstone(cmd, claimID); how {
	case outcomeReleased, outcomeBusy, outcomeDeadlock:
		return Result{}
	default:
		return Result{Refusal: claimEnded(how)}
	}
}

func (s *State) revoke(cmd *Command) Result {
	sum := fingerprint(cmd.Locks, false, "", 1) ^ uint32(cmd.Token)
	end, repeated := s.tombstones.get(revokeID, cmd.ID)
	if !repeated {
		end = ending{outcomeUnknown, sum}
		if s.revokeToken(cmd) {
			end.how = outcomeRevoked
		}
		s.addTombstone(cmd.Caller.Key, revokeID, cmd.ID, end)
	}
	switch {
	case end.fingerprint != sum:
		return Result{Refusal: idReused()}
	case end.how != outcomeRevoked:
		return Result{Refusal: staleToken(cmd.Locks[0], cmd.Token)}
	}
	return Result{}
}

func (s *State) revokeToken(cmd *Command) (found bool) {
	l, ok := s.locks.Get(cmd.Locks[0])
	if !ok {
		return false
	}
	why := cause{how: outcomeRevoked, revocation: &api.Revocation{Reason: cmd.Reason, By: cmd.By, Key: cmd.Caller.Key}}
	for c := l.holder(cmd.Token); c != nil; c = l.holder(cmd.Token) {
		if s.endIfOverdue(c) {
			continue
		}
		found = true
		switch c.phase {
		case forKey:
			s.endKey(c, why)
		case inMinHold:
			s.endMinHold(c, why)
		default:
			s.end(c, why)
		}
	}
	return found
}
