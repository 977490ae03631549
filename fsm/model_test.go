package fsm_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

// model is the documented rules at their most naive: one list of claims,
// scanned for every question. It shares no logic with fsm.
type model struct {
	now       time.Duration
	holdOff   time.Duration
	lastToken uint64
	claims    []*modelClaim // in order of arrival
	sessions  map[string]*modelSession
	over      map[string]modelEnding // ids of claims, sessions and revokes

	// These describe the entry being applied.
	grants  []fsm.Settlement // what fsm granted, not yet matched
	settled []verdict
	events  []modelEvent
	fail    func(format string, args ...any)
}

type modelClaim struct {
	fsm.Command
	token     uint64 // zero while it waits
	waitEnd   time.Duration
	goneSince time.Duration // when its last request closed, if gone
	gone      bool
	grantedAt time.Duration
	leaseEnd  time.Duration
	lastSeq   uint64 // of the changes applied
	lingers   bool   // it has ended, within its minimum hold
}

type modelSession struct {
	key      string
	ttl      time.Duration
	leaseEnd time.Duration
}

type modelEnding struct {
	first   fsm.Command // zero if a release came first
	verdict verdict
	at      time.Duration
}

// verdict is the part of a result that callers may rely on.
type verdict struct {
	ID              string
	Code            api.Code
	Reason          api.Reason
	Waiting         bool
	Token           uint64
	Deadline        time.Duration
	Claims          []string
	TTL, MaxHoldEnd time.Duration
	Seq             uint64
}

type modelEvent struct {
	Label   string
	Type    api.EventType
	Token   uint64
	Reason  api.Reason
	Permits int64
}

func newModel(fail func(string, ...any)) *model {
	return &model{sessions: map[string]*modelSession{}, over: map[string]modelEnding{}, fail: fail}
}

func (m *model) where(keep func(*modelClaim) bool) []*modelClaim {
	return slices.DeleteFunc(slices.Clone(m.claims), func(c *modelClaim) bool { return !keep(c) })
}

func (m *model) live(id string) *modelClaim {
	for _, c := range m.claims {
		if c.ID == id && !c.lingers {
			return c
		}
	}
	return nil
}

func (m *model) holders(lock string) []*modelClaim {
	return m.where(func(c *modelClaim) bool { return c.token != 0 && slices.Contains(c.Locks, lock) })
}

// queue returns a lock's waiters by priority, then arrival.
func (m *model) queue(lock string) []*modelClaim {
	queue := m.where(func(c *modelClaim) bool { return c.token == 0 && slices.Contains(c.Locks, lock) })
	slices.SortStableFunc(queue, func(a, b *modelClaim) int { return cmp.Compare(b.Priority, a.Priority) })
	return queue
}

func (m *model) ahead(c *modelClaim, lock string) []*modelClaim {
	queue := m.queue(lock)
	return queue[:slices.Index(queue, c)]
}

func modesConflict(a, b *modelClaim) bool { return !a.Shared || !b.Shared }

func sameOwner(a, b *modelClaim) bool {
	return a.Owner != "" && a.Owner == b.Owner && a.Session == b.Session
}

func overlap(a, b *modelClaim) bool {
	return slices.ContainsFunc(a.Locks, func(lock string) bool { return slices.Contains(b.Locks, lock) })
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// compatible reports whether the claims may all hold one lock at once.
func compatible(claims []*modelClaim) bool {
	tokens, permits := map[uint64]int32{}, int32(0)
	for _, c := range claims {
		tokens[c.token] = max(tokens[c.token], c.Permits, 1)
	}
	for _, n := range tokens {
		permits += n
	}
	return !slices.ContainsFunc(claims, func(c *modelClaim) bool {
		return (!c.Shared && len(tokens) > 1) || (c.Limit > 0 && permits > c.Limit)
	})
}

func (m *model) grantable(c *modelClaim) bool {
	if c.token != 0 || c.gone || m.now < m.holdOff {
		return false
	}
	for _, lock := range c.Locks {
		if !compatible(append(m.holders(lock), c)) {
			return false
		}
		for _, other := range m.ahead(c, lock) {
			if modesConflict(c, other) || c.Limit > 0 || other.Limit > 0 {
				return false
			}
		}
	}
	return true
}

// waitsFor returns the claims that must move before c can. Places in a
// semaphore do not count.
func (m *model) waitsFor(c *modelClaim) (others []*modelClaim) {
	if c.token != 0 {
		return m.where(func(w *modelClaim) bool { return w.token == 0 && sameOwner(c, w) })
	}
	for _, lock := range c.Locks {
		for _, other := range append(m.holders(lock), m.ahead(c, lock)...) {
			if modesConflict(c, other) {
				others = append(others, other)
			}
		}
	}
	return others
}

func (m *model) reaches(from, to *modelClaim) bool {
	found := m.waitsFor(from)
	for i := 0; i < len(found); i++ {
		for _, next := range m.waitsFor(found[i]) {
			if !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
	}
	return slices.Contains(found, to)
}

func (m *model) hasCycle() bool {
	return slices.ContainsFunc(m.claims, func(c *modelClaim) bool { return c.token == 0 && m.reaches(c, c) })
}

func (m *model) leaseEnd(c *modelClaim) time.Duration {
	switch {
	case c.lingers:
		return c.grantedAt + c.MinHold
	case c.Session != "":
		return m.sessions[c.Session].leaseEnd
	case c.MaxHold > 0:
		return min(c.leaseEnd, c.grantedAt+c.MaxHold)
	}
	return c.leaseEnd
}

// shownPermits is zero for a claim with one permit.
func (c *modelClaim) shownPermits() int64 {
	if c.Permits < 2 {
		return 0
	}
	return int64(c.Permits)
}

// checkPromises holds the claims to what must be true between any two entries.
func (m *model) checkPromises() {
	for _, lock := range lockNames {
		if !compatible(m.holders(lock)) {
			m.fail("%s has conflicting holders", lock)
		}
	}
	if m.hasCycle() {
		m.fail("a cycle of waits stands")
	}
}

func (m *model) checkNobodyLeftWaiting() {
	if left := m.where(m.grantable); len(left) > 0 {
		m.fail("%s could be granted, but is left waiting", left[0].ID)
	}
}
