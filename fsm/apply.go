package fsm

import (
	"time"

	"github.com/picketlock/picket/api"
)

// maxWallSeed caps the first token, so that a wall clock set far in the future
// cannot use up the tokens.
const maxWallSeed = api.MaxToken / 2

// Apply runs one entry, which Raft committed in logTerm.
func (s *State) Apply(logTerm uint64, e *Entry) Output {
	// Even an ignored entry switches the format. It is committed, so a release
	// that does not know its format can no longer read this log.
	switches := e.Format > s.format
	if switches {
		s.format = e.Format
	}
	// Invariant: cluster time never runs ahead of real time, so no lease ends
	// early. A leader can stall between reading its clock and appending, lose
	// leadership, and win it back. Its clock kept running while the cluster's
	// stood still, so an entry counts only in the term in which it was stamped.
	if e.Term != logTerm || (!e.Open && e.Term != s.term) {
		return Output{Ignored: true}
	}
	s.entry, s.out = e, Output{Results: make([]Result, len(e.Commands))}
	if e.Open {
		s.openTerm(e, switches)
	} else {
		s.now = max(s.now, e.Time)
	}

	s.applyEffects(e.effects)

	// Renewals run before expiries, so an entry never expires a lease that it
	// also renews.
	for i := range e.Commands {
		if cmd := &e.Commands[i]; cmd.IsRenewal() {
			s.out.Results[i] = s.run(cmd)
		}
	}
	s.work = 0
	s.expire()
	s.work = 0
	s.grantWaiters()
	s.work = 0
	for i := range e.Commands {
		switch cmd := &e.Commands[i]; {
		case cmd.IsRenewal():
		case s.budgetExhausted():
			s.out.Results[i].Deferred = true
		default:
			s.out.Results[i] = s.run(cmd)
			s.grantWaiters()
		}
	}
	s.tombstones.prune(s.now)

	out := s.out
	s.entry, s.out = nil, Output{}
	return out
}

// budgetExhausted reports whether the current stage of the entry must stop.
// Every line that changes s.work is part of the log's format.
func (s *State) budgetExhausted() bool { return s.work >= s.entry.Budget }

func (s *State) run(cmd *Command) Result {
	// No log holds a command of format 2 before the switch, but an entry that was
	// never encoded can. The state must stay one that format 1 can store.
	if s.format < 2 && (cmd.Permits > 1 || cmd.Change != Change{}) {
		if err := cmd.validate(s.format); err != nil {
			return Result{Refusal: err}
		}
	}
	switch cmd.Op {
	case OpAcquire:
		return s.acquire(cmd)
	case OpRelease:
		return s.release(cmd)
	case OpRenew:
		return s.renew(cmd)
	case OpRevoke:
		return s.revoke(cmd)
	case OpDisconnect:
		if c := s.claims[cmd.ID]; c != nil {
			s.disconnect(c)
		}
		return Result{}
	case OpOpenSession:
		return s.openSession(cmd)
	case OpRenewSession:
		return s.renewSession(cmd)
	case OpCloseSession:
		return s.closeSession(cmd)
	}
	panic("fsm: DecodeEntry let an unknown operation through")
}

func (s *State) openTerm(e *Entry, switches bool) {
	if s.term == 0 {
		s.lastToken = max(uint64(min(max(e.Wall, 0), maxWallSeed)), e.TokenFloor)
		s.holdOff = e.HoldOff
	}
	if s.format >= 2 {
		// An operator raises the floor above the tokens that fences have seen, after
		// somebody has restored old data folders. No wall clock has a say here.
		s.lastToken = max(s.lastToken, e.TokenFloor)
	}
	if switches && e.Term == s.term {
		return // the same leader goes on, and keeps its waiters' requests open
	}
	s.term = e.Term
	// The waiters' open requests ended with the previous leader's term.
	for c := range s.connected {
		s.disconnect(c)
	}
}

// expire ends what is overdue, earliest first, as far as the budget goes.
func (s *State) expire() {
	for len(s.deadlines.heap) > 0 && s.due(s.deadlines.heap[0].at) && !s.budgetExhausted() {
		switch t := s.deadlines.heap[0].of.(type) {
		case *claim:
			s.endIfOverdue(t)
		case *session:
			s.endSession(t, outcomeExpired)
		}
	}
	if s.holdOff > 0 && s.due(s.holdOff) {
		s.holdOff = 0
		s.locks.Scan(func(_ string, l *lock) bool {
			s.markDirty(l)
			return true
		})
	}
}

func (s *State) due(at time.Duration) bool { return at <= s.now }
