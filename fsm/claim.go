package fsm

import (
	"time"

	"github.com/picketlock/picket/api"
)

// phase is where a claim is in its life. The numbers are stored.
type phase uint8

const (
	waiting   phase = 1
	holding   phase = 2
	inMinHold phase = 3 // ended, but its minimum hold still blocks its locks
	forKey    phase = 4 // it stands for a Redis key: see redisKey
)

// noBlocker is the blocker of a claim that no lock blocks.
const noBlocker = -1

// claim is one request for locks. Only progress and timer ever change, which
// lets a snapshot read the rest while entries apply.
type claim struct {
	id    string
	key   string
	label string
	locks []*lock
	// A claim in phase inMinHold keeps these pointers, but has left its session.
	session *session
	owner   *owner

	minHold  time.Duration
	maxHold  time.Duration
	limit    int32
	priority int32

	timer
	progress
}

// progress is the part of a claim that changes. Call State.saveClaim first.
type progress struct {
	value     string
	ttl       time.Duration
	changeSeq uint64 // the number of the last Change applied
	token     uint64 // zero while waiting
	// began and beganWall are the time of arrival, and later of the grant.
	began     time.Duration
	beganWall int64
	// until ends the wait, the claim's own lease, or the minimum hold. A
	// holder in a session has none.
	until time.Duration
	// abandonAt is set only for a disconnected waiter outside a session.
	abandonAt time.Duration
	phase     phase
	// blocker is the index of a lock that blocks a waiter, and in whose
	// blocked set it therefore is. A waiter that could be granted but for
	// being disconnected has noBlocker.
	blocker int8

	// These two never change. Here they fill padding, which keeps a claim within
	// the allocator's 208-byte size class.
	shared  bool
	permits int32 // at least 1
}

// precedes is the total order of claims. Among waiters, whose tokens are zero, it
// is the order of service on every lock, so that claims on several locks
// cannot deadlock each other. Among holders it groups re-entries, with the
// one that has the most permits first.
func precedes(a, b *claim) bool {
	if a.token != b.token {
		return a.token < b.token
	}
	if a.token != 0 && a.permits != b.permits {
		return a.permits > b.permits
	}
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	return a.arrival < b.arrival
}

// ownDeadline returns when the claim is due, leaving its session aside.
func (c *claim) ownDeadline() (time.Duration, bool) {
	if c.abandonAt > 0 {
		return min(c.until, c.abandonAt), true
	}
	if c.phase == forKey {
		return c.until, c.until > 0
	}
	return c.until, c.phase != holding || c.session == nil
}

// leaseEnd returns the end of whichever lease a holder is on.
func (c *claim) leaseEnd() time.Duration {
	if c.phase == holding && c.session != nil {
		return c.session.until
	}
	return c.until
}

// extend moves the end of a holder's own lease to a full TTL from now.
//
// Invariant: a deadline that a caller was told never moves back. After a change
// to a shorter TTL, renewals leave the deadline alone until they pass it.
func (c *claim) extend(now time.Duration) {
	c.until = max(c.until, now+c.ttl)
	if c.maxHold > 0 {
		c.until = min(c.until, c.began+c.maxHold)
	}
}

func (c *claim) atMaxHold() bool { return c.maxHold > 0 && c.until == c.began+c.maxHold }

// granted describes a holder's grant.
func (c *claim) granted() Result {
	result := Result{Token: c.token, Deadline: c.leaseEnd(), TTL: c.ttl, Seq: c.changeSeq}
	if c.session != nil {
		result.TTL = c.session.ttl
	} else if c.maxHold > 0 {
		result.MaxHoldEnd = c.began + c.maxHold
	}
	return result
}

// position returns the lock that a waiter waits for, and its place in that
// lock's queue, from 1.
func (c *claim) position() (*lock, int) {
	l := c.locks[max(c.blocker, 0)]
	return l, l.queue.all.rank(c) + 1
}

func (c *claim) names() []string {
	names := make([]string, len(c.locks))
	for i, l := range c.locks {
		names[i] = l.name
	}
	return names
}

func (c *claim) ownerName() string {
	if c.owner == nil {
		return ""
	}
	return c.owner.name
}

func (c *claim) sessionID() string {
	if c.session == nil {
		return ""
	}
	return c.session.id
}

func modeOf(shared bool) api.Mode {
	if shared {
		return api.Shared
	}
	return api.Exclusive
}

// shownPermits returns permits as the API shows them: zero for the default of 1.
func shownPermits(permits int32) int64 {
	if permits > 1 {
		return int64(permits)
	}
	return 0
}
