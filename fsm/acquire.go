package fsm

import (
	"cmp"
	"slices"

	"github.com/picketlock/picket/api"
)

// acquire grants, queues or refuses a claim.
//
// Invariant: an id is granted at most once. A live claim or a tombstone answers
// every later request with that id.
func (s *State) acquire(cmd *Command) Result {
	if c := s.liveClaim(cmd.ID); c != nil {
		return s.retryLive(c, cmd)
	}
	if end, ok := s.tombstones.get(claimID, cmd.ID); ok {
		return s.retryEnded(end, cmd)
	}
	var sess *session
	if cmd.Session != "" {
		if sess = s.liveSession(cmd.Session); sess == nil {
			return s.refuse(cmd, outcomeSessionEnded, claimEnded(outcomeSessionEnded))
		}
		if !cmd.Caller.mayUse(sess.key) {
			return Result{Refusal: forbidden("session")}
		}
	}
	c := s.newClaim(cmd, sess)
	if s.endOverdueBlockers(c) {
		c = s.newClaim(cmd, sess) // its locks or its owner may have been dropped
	}
	if c.owner != nil && slices.ContainsFunc(c.locks, c.owner.holds) {
		return s.reenter(c, cmd)
	}
	return s.grantOrQueue(c, cmd)
}

// newClaim builds a claim without adding it to the state. It also builds those
// of its locks, and its owner, that do not exist yet. insert adds them all.
func (s *State) newClaim(cmd *Command, sess *session) *claim {
	c := &claim{
		id: cmd.ID, key: cmd.Caller.Key, label: cmd.Label,
		locks: make([]*lock, len(cmd.Locks)), session: sess,
		minHold: cmd.MinHold, maxHold: cmd.MaxHold,
		limit: cmd.Limit, priority: cmd.Priority,
		timer: timer{arrival: s.lastArrival + 1},
		progress: progress{
			value: cmd.Value, ttl: cmd.TTL, shared: cmd.Shared, permits: cmd.permits(),
			phase: waiting, blocker: noBlocker, began: s.now, beganWall: s.entry.Wall, until: s.now + cmd.Wait,
		},
	}
	if sess != nil {
		c.key, c.label, c.owner = sess.key, cmp.Or(c.label, sess.label), sess.ownerNamed(cmd.Owner)
	}
	s.work += len(cmd.Locks)
	for i, name := range cmd.Locks {
		if c.locks[i], _ = s.locks.Get(name); c.locks[i] == nil {
			c.locks[i] = &lock{name: name}
		}
	}
	return c
}

// endOverdueBlockers ends the overdue claims that block c, and reports whether
// there were any. They exist only when expiries have outrun the entry's budget.
func (s *State) endOverdueBlockers(c *claim) (found bool) {
	if c.owner != nil && c.owner.waiting != nil {
		found = s.endIfOverdue(c.owner.waiting)
	}
	for _, l := range c.locks {
		for l.tokens > 0 && !s.budgetExhausted() && s.endIfOverdue(l.holders.first()) {
			found = true
		}
		for l.queue != nil && !s.budgetExhausted() && s.endIfOverdue(l.queue.all.first()) {
			found = true
		}
	}
	if found {
		s.grantWaiters()
	}
	return found
}

func (s *State) grantOrQueue(c *claim, cmd *Command) Result {
	blocker := s.blockerOf(c)
	free := blocker == noBlocker
	if !free && cmd.Wait == 0 {
		return s.refuse(cmd, outcomeBusy, s.busy(c.locks[blocker]))
	}
	if err := s.checkLimits(c, cmd); err != nil {
		return Result{Refusal: err}
	}
	if err := s.checkDeadlock(c, free); err != nil {
		if err.Code == api.CodeOverloaded {
			return Result{Refusal: err}
		}
		return s.refuse(cmd, outcomeDeadlock, err)
	}
	s.insert(c)
	if free {
		s.grant(c, s.nextToken())
		return c.granted()
	}
	s.attach(c)
	s.block(c, blocker)
	s.record(c, event{kind: eventQueued})
	return Result{Waiting: true}
}

// reenter serves a claim whose owner already holds one of its locks.
//
// Invariant: claims share a token only if they have the same owner and the same
// locks, and a re-entry never has more rights than the grant that it joins.
func (s *State) reenter(c *claim, cmd *Command) Result {
	first := c.locks[0]
	token := c.owner.held[first]
	differs := func(l *lock) bool { return c.owner.held[l] != token }
	if slices.ContainsFunc(c.locks, differs) || len(first.holder(token).locks) != len(c.locks) {
		l := c.locks[slices.IndexFunc(c.locks, c.owner.holds)]
		return s.refuse(cmd, outcomeDeadlock, selfDeadlock(c, l, "already holds %s in another set of locks; ask for that same set, or release it first"))
	}
	if !c.shared && first.exclusives == 0 {
		return s.refuse(cmd, outcomeDeadlock, selfDeadlock(c, first, "holds %s as shared and cannot upgrade; release it, then acquire it as exclusive"))
	}
	if c.permits > first.permitsOf(token) {
		return s.refuse(cmd, outcomeDeadlock, selfDeadlock(c, first, "holds %s with fewer permits and cannot add to them; release it, then acquire them all at once"))
	}
	for _, l := range c.locks {
		if l.permits > l.capacity(c.limit) {
			return s.refuse(cmd, outcomeBusy, s.busy(l))
		}
	}
	if err := s.checkLimits(c, cmd); err != nil {
		return Result{Refusal: err}
	}
	s.insert(c)
	s.grant(c, token)
	return c.granted()
}

func (s *State) checkLimits(c *claim, cmd *Command) *api.Error {
	if err := s.checkQuota(c, cmd); err != nil {
		return err
	}
	if s.holders+s.waiters >= s.entry.MaxClaims {
		return pastMaxClaims(s.entry.MaxClaims)
	}
	if sess := c.session; sess != nil {
		if sess.claims.Len() >= maxSessionClaims {
			return overloaded("the session has its limit of %d claims", maxSessionClaims)
		}
		if sess.names+len(c.locks) > maxSessionNames {
			return overloaded("the session's claims would name more than %d locks in all", maxSessionNames)
		}
	}
	for _, l := range c.locks {
		if l.holders.len()+l.waiterCount() >= maxLockClaims {
			return overloaded("%s has its limit of %d claims", l.name, maxLockClaims)
		}
	}
	return s.checkGrowth(c.key, c.usage())
}

// insert makes a claim from newClaim, and its locks, part of the state.
func (s *State) insert(c *claim) {
	s.lastArrival = c.arrival
	for _, l := range c.locks {
		if l.idle() {
			s.locks.Set(l.name, l)
		}
	}
	s.register(c)
}

// refuse remembers a refusal, so that a late copy of the request gets it too.
func (s *State) refuse(cmd *Command, how outcome, err *api.Error) Result {
	s.addTombstone(cmd.Caller.Key, claimID, cmd.ID, ending{how, cmd.fingerprint()})
	return Result{Refusal: err}
}

// retryLive answers an acquire whose id is that of a live claim.
func (s *State) retryLive(c *claim, cmd *Command) Result {
	s.work += len(c.locks)
	switch {
	case !cmd.Caller.mayUse(c.key):
		return Result{Refusal: forbidden("claim")}
	case c.shared != cmd.Shared || c.permits != cmd.permits() || c.sessionID() != cmd.Session || !sameNames(c.names(), cmd.Locks):
		return Result{Refusal: idReused()}
	case c.phase == holding:
		return c.granted()
	}
	s.reconnect(c, cmd.Wait)
	if c.phase == holding {
		return c.granted()
	}
	return Result{Waiting: true}
}

// retryEnded answers an acquire whose id was refused, or has ended.
func (s *State) retryEnded(end ending, cmd *Command) Result {
	switch {
	case end.how != outcomeUnknown && end.fingerprint != cmd.fingerprint():
		return Result{Refusal: idReused()}
	case end.how == outcomeBusy:
		c := s.newClaim(cmd, nil)
		return Result{Refusal: s.busyAgain(c.locks[max(s.blockerOf(c), 0)])}
	case end.how == outcomeDeadlock:
		return Result{Refusal: deadlockAgain()}
	}
	return Result{Refusal: claimEnded(end.how)}
}

func sameNames(a, b []string) bool {
	return slices.Equal(a, b) || slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// WouldQueue reports whether the command, if it applied now, would just join
// the back of a queue. The leader may delay such a command to batch it with others.
func (s *State) WouldQueue(cmd *Command) bool {
	if cmd.Op != OpAcquire || cmd.Wait == 0 || s.claims[cmd.ID] != nil {
		return false
	}
	// An owner with other claims may re-enter the lock, or be refused at once.
	if sess, ok := s.sessions.Get(cmd.Session); ok && sess.owners[cmd.Owner] != nil {
		return false
	}
	l, _ := s.locks.Get(cmd.Locks[0])
	return l != nil && l.exclusives > 0
}
