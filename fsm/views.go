package fsm

import (
	"strings"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
)

// Views show a lease as live until an entry ends it, even if it is overdue. A
// renewal can still extend it, so a view must not report it as ended. Nothing
// extends a Redis key that is due, so its token does not validate.

const (
	claimsInView = 1000
	claimsInPage = 10
	// A page of locks ends once it has pageBytes, and a session's list of claims
	// once it has sessionViewBytes. itemBytes stands for all of an item but its text.
	pageBytes        = 1 << 20
	sessionViewBytes = 8 << 20
	itemBytes        = 128
)

// Stats sums up the state.
type Stats struct {
	LastToken, Revision               uint64
	Locks, Holders, Waiters, Sessions int
	HoldOffMs                         int64
	// Bytes is the size of the claims and sessions, which Entry.MaxBytes bounds.
	Bytes int
}

// Stats takes constant time.
func (s *State) Stats() Stats {
	return Stats{
		LastToken: s.lastToken, Revision: s.history.revision, HoldOffMs: s.msUntil(s.holdOff),
		Locks: s.locks.Len(), Holders: s.holders, Waiters: s.waiters, Sessions: s.sessions.Len(), Bytes: s.ledger.total.bytes,
	}
}

// Validate says in which mode a token holds a lock, or that it does not.
func (s *State) Validate(name string, token uint64) (*api.Validity, *api.Error) {
	if l, ok := s.locks.Get(name); ok {
		if c := l.holder(token); c != nil && (c.phase == holding || c.phase == forKey && !keyIsDue(c.until, s.now)) {
			return &api.Validity{Valid: true, Mode: modeOf(l.exclusives == 0)}, nil
		}
	}
	return nil, staleToken(name, token)
}

// Lock describes one lock, free or not.
func (s *State) Lock(name string) api.LockView {
	l, ok := s.locks.Get(name)
	if !ok {
		l = &lock{name: name, revision: s.history.revision}
	}
	return s.lockView(l, claimsInView)
}

// Locks lists up to limit locks after a name, under the prefixes. These must
// be sorted, and none may begin with another. A page of large claims ends early, as
// does one that passes over many helper keys.
func (s *State) Locks(prefixes []string, after string, limit int) api.LockPage {
	page, bytes, last := api.LockPage{Locks: []api.LockView{}}, 0, ""
	for _, prefix := range prefixes {
		s.locks.Ascend(max(prefix, after), func(name string, l *lock) bool {
			switch {
			case !strings.HasPrefix(name, prefix):
				return false
			case len(page.Locks) == limit || bytes >= pageBytes:
				page.Next = last
				return false
			case name == after:
			case l.onlyHelper() && !keyspace.AsksForHelpers(prefix):
				last, bytes = name, bytes+itemBytes
			default:
				last = name
				page.Locks = append(page.Locks, s.lockView(l, claimsInPage))
				bytes += viewBytes(&page.Locks[len(page.Locks)-1])
			}
			return true
		})
	}
	return page
}

func viewBytes(v *api.LockView) int {
	n := itemBytes + len(v.Name)
	for _, h := range v.Holders {
		n += itemBytes + len(h.Label) + len(h.Owner) + len(h.Key) + len(h.Value)
	}
	for _, w := range v.Waiters {
		n += itemBytes + len(w.Label) + len(w.Owner) + len(w.Key)
	}
	return n
}

func (s *State) lockView(l *lock, most int) api.LockView {
	v := api.LockView{
		Name: l.name, Revision: l.revision, HolderCount: l.holders.len(), WaiterCount: l.waiterCount(),
		Holders: s.holderViews(l, most), Waiters: []api.Waiter{},
	}
	if l.queue == nil {
		return v
	}
	for c := range l.queue.all.from(nil) {
		if len(v.Waiters) == most {
			break
		}
		v.Waiters = append(v.Waiters, api.Waiter{
			Mode: modeOf(c.shared), Label: c.label, Owner: c.ownerName(), Key: c.key, Limit: int64(c.limit),
			Priority: int64(c.priority), Since: wallTime(c.beganWall), WaitMs: s.msUntil(c.until), Permits: shownPermits(c.permits),
		})
	}
	return v
}

func (s *State) holderViews(l *lock, most int) []api.Holder {
	views := make([]api.Holder, 0, min(most, l.holders.len()))
	for c := range l.holders.from(nil) {
		if len(views) == most {
			break
		}
		v := api.Holder{
			Token: c.token, Mode: modeOf(c.shared), Label: c.label, Owner: c.ownerName(), Key: c.key, Limit: int64(c.limit),
			Since: wallTime(c.beganWall), LeaseMs: s.msUntil(c.leaseEnd()), Ended: c.phase == inMinHold, Permits: shownPermits(c.permits),
			Redis: c.phase == forKey, NoExpiry: c.phase == forKey && c.until == 0,
		}
		if !v.Ended {
			v.Value = c.value
		}
		views = append(views, v)
	}
	return views
}

// Claim describes a waiter or a holder, and renews nothing.
func (s *State) Claim(id string, caller Caller) (*api.ClaimView, *api.Error) {
	c := s.claims[id]
	if c == nil {
		end, _ := s.tombstones.get(claimID, id)
		return nil, claimEnded(end.how)
	}
	if !caller.mayUse(c.key) {
		return nil, forbidden("claim")
	}
	v := &api.ClaimView{Locks: c.names(), Mode: modeOf(c.shared)}
	if c.phase == waiting {
		l, position := c.position()
		v.State, v.Lock, v.Position = api.ClaimWaiting, l.name, position
		return v, nil
	}
	grant := c.granted()
	v.State, v.Token, v.Seq = api.ClaimHolding, grant.Token, grant.Seq
	v.TTLMs, v.LeaseMs = grant.TTL.Milliseconds(), s.msUntil(grant.Deadline)
	if grant.MaxHoldEnd > 0 {
		v.MaxHoldLeftMs = new(s.msUntil(grant.MaxHoldEnd))
	}
	return v, nil
}

// Session describes one session, with as many of its claims as fit in 8 MiB.
func (s *State) Session(id string, caller Caller) (*api.SessionView, *api.Error) {
	sess, ok := s.sessions.Get(id)
	if !ok {
		end, _ := s.tombstones.get(sessionID, id)
		return nil, sessionEnded(end.how)
	}
	if !caller.mayUse(sess.key) {
		return nil, forbidden("session")
	}
	v := s.sessionView(sess)
	v.Claims = make([]api.SessionClaim, 0, v.ClaimCount)
	bytes := 0
	for _, c := range sess.claims.Values() {
		for _, l := range c.locks {
			bytes += len(l.name)
		}
		if bytes += itemBytes + len(c.label) + len(c.ownerName()); bytes > sessionViewBytes {
			break
		}
		v.Claims = append(v.Claims, api.SessionClaim{
			ID: c.id, Locks: c.names(), Mode: modeOf(c.shared), Token: c.token, Owner: c.ownerName(), Label: c.label,
		})
	}
	return &v, nil
}

// Sessions lists up to limit sessions after an id.
func (s *State) Sessions(after string, limit int) api.SessionPage {
	page := api.SessionPage{Sessions: []api.SessionView{}}
	s.sessions.Ascend(after, func(id string, sess *session) bool {
		if len(page.Sessions) == limit {
			page.Next = page.Sessions[limit-1].ID
			return false
		}
		if id != after {
			page.Sessions = append(page.Sessions, s.sessionView(sess))
		}
		return true
	})
	return page
}

func (s *State) sessionView(sess *session) api.SessionView {
	return api.SessionView{
		ID: sess.id, Label: sess.label, Key: sess.key, TTLMs: sess.ttl.Milliseconds(),
		LeaseMs: s.msUntil(sess.until), Since: wallTime(sess.beganWall), ClaimCount: sess.claims.Len(),
	}
}

// msUntil returns the milliseconds until a deadline.
func (s *State) msUntil(until time.Duration) int64 { return max(until-s.now, 0).Milliseconds() }

func wallTime(micros int64) time.Time { return time.UnixMicro(micros).UTC() }
