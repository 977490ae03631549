package fsm

import (
	"time"

	"github.com/tidwall/btree"
)

// session is one lease that many claims share.
type session struct {
	sessionRecord
	timer
	claims btree.Map[uint64, *claim] // by arrival
	names  int                       // the locks of all its claims, added up
	owners map[string]*owner         // those with a claim
	ids    []string                  // what claimIDs last returned; nil after a change
}

// sessionRecord is what a snapshot keeps of a session, besides its arrival number.
type sessionRecord struct {
	id        string
	key       string
	label     string
	ttl       time.Duration
	beganWall int64
	until     time.Duration
}

// owner is one thread of work in a session.
type owner struct {
	name    string
	claims  int
	held    map[*lock]uint64 // the token under which it holds each lock
	waiting *claim           // at most one, and on no lock in held
}

func (o *owner) holds(l *lock) bool { return o.held[l] != 0 }

func (o *owner) holdsAndWaits() bool { return o.waiting != nil && len(o.held) > 0 }

// ownerNamed returns the owner, a new one that add will keep, or nil for "".
func (sess *session) ownerNamed(name string) *owner {
	if o := sess.owners[name]; o != nil || name == "" {
		return o
	}
	return &owner{name: name, held: map[*lock]uint64{}}
}

func (sess *session) add(c *claim) {
	sess.claims.Set(c.arrival, c)
	sess.names += len(c.locks)
	sess.ids = nil
	if o := c.owner; o != nil {
		if sess.owners == nil {
			sess.owners = map[string]*owner{}
		}
		sess.owners[o.name] = o
		o.claims++
	}
}

func (sess *session) remove(c *claim) {
	sess.claims.Delete(c.arrival)
	sess.names -= len(c.locks)
	sess.ids = nil
	if o := c.owner; o != nil {
		if o.claims--; o.claims == 0 {
			delete(sess.owners, o.name)
		}
	}
}

// claimIDs lists the session's claims in order of arrival. Renewals have no
// budget, so a flood of them must not rebuild the list each time.
func (sess *session) claimIDs() []string {
	if sess.ids == nil {
		sess.ids = make([]string, 0, sess.claims.Len())
		sess.claims.Scan(func(_ uint64, c *claim) bool {
			sess.ids = append(sess.ids, c.id)
			return true
		})
	}
	return sess.ids
}

// liveSession returns the session with the id, unless it is overdue.
func (s *State) liveSession(id string) *session {
	sess, ok := s.sessions.Get(id)
	if ok && s.due(sess.until) {
		s.endSession(sess, outcomeExpired)
		return nil
	}
	return sess
}

func (s *State) openSession(cmd *Command) Result {
	sess := s.liveSession(cmd.ID)
	if sess == nil {
		if end, ok := s.tombstones.get(sessionID, cmd.ID); ok {
			return Result{Refusal: sessionEnded(end.how)}
		}
		if s.sessions.Len() >= s.entry.MaxClaims {
			return Result{Refusal: overloaded("the cluster has its limit of %d sessions (--max-claims)", s.entry.MaxClaims)}
		}
		record := sessionRecord{id: cmd.ID, key: cmd.Caller.Key, label: cmd.Label, ttl: cmd.TTL, beganWall: s.entry.Wall}
		if err := s.checkGrowth(record.key, record.usage()); err != nil {
			return Result{Refusal: err}
		}
		s.work++
		s.lastArrival++
		sess = &session{sessionRecord: record, timer: timer{arrival: s.lastArrival}}
		s.ledger.charge(sess.key, sess.usage(), 1)
		s.sessions.Set(sess.id, sess)
		s.extendSession(sess)
	}
	if !cmd.Caller.mayUse(sess.key) {
		return Result{Refusal: forbidden("session")}
	}
	return Result{Deadline: sess.until, TTL: sess.ttl}
}

func (s *State) closeSession(cmd *Command) Result {
	if sess := s.liveSession(cmd.ID); sess != nil {
		if !cmd.Caller.mayUse(sess.key) {
			return Result{Refusal: forbidden("session")}
		}
		s.endSession(sess, outcomeReleased)
	} else if how := s.tombstone(cmd, sessionID); how != outcomeReleased {
		return Result{Refusal: sessionEnded(how)}
	}
	return Result{}
}

// endSession ends a session and all its claims in one step, so that none of
// its waiters can be granted what one of its holders gives up.
func (s *State) endSession(sess *session, how outcome) {
	s.work++
	s.saveSession(sess)
	for _, c := range sess.claims.Values() {
		s.end(c, cause{how: outcomeSessionEnded, session: how})
	}
	s.sessions.Delete(sess.id)
	s.deadlines.clear(sess)
	s.ledger.charge(sess.key, sess.usage(), -1)
	s.addTombstone(sess.key, sessionID, sess.id, ending{how: how})
	if how == outcomeExpired {
		s.out.SessionsExpired++
	}
}
