package fsm

import "github.com/picketlock/picket/api"

// What the state is charged for each part, besides its text: about the heap that
// it takes, with its indexes and its copy in a snapshot. The limits that use
// these figures decide what an entry does, so they are part of format 2.
const (
	claimBytes   = 350
	sessionBytes = 400
	ownerBytes   = 400
	lockBytes    = 200
	// A claim on several locks can give each of them a queue with all its subsets.
	multiLockBytes = 600
)

// usage is how much of the state a key, or the whole cluster, takes.
type usage struct{ claims, sessions, bytes int }

func (u *usage) add(other usage, sign int) {
	u.claims += sign * other.claims
	u.sessions += sign * other.sessions
	u.bytes += sign * other.bytes
}

// ledger keeps the usage of each key that has a claim or a session.
type ledger struct {
	total usage
	byKey map[string]usage
}

func newLedger() ledger { return ledger{byKey: map[string]usage{}} }

// charge adds to a key's usage if sign is 1, and takes from it if sign is -1.
func (l *ledger) charge(key string, amount usage, sign int) {
	l.total.add(amount, sign)
	if key == "" { // with keys off, only the total is limited
		return
	}
	u := l.byKey[key]
	if u.add(amount, sign); u == (usage{}) {
		delete(l.byKey, key)
	} else {
		l.byKey[key] = u
	}
}

func (c *claim) usage() usage {
	bytes := claimBytes + len(c.id) + len(c.key) + len(c.label) + len(c.value)
	perLock := lockBytes
	if len(c.locks) > 1 {
		perLock = multiLockBytes
	}
	for _, l := range c.locks {
		bytes += perLock + len(l.name)
	}
	if c.owner != nil && c.phase != inMinHold { // a snapshot keeps no owner for a minimum hold
		bytes += ownerBytes + len(c.owner.name)
	}
	return usage{claims: 1, bytes: bytes}
}

func (r *sessionRecord) usage() usage {
	return usage{sessions: 1, bytes: sessionBytes + len(r.id) + len(r.key) + len(r.label)}
}

// checkQuota refuses a claim of a key that has its quota of claims.
func (s *State) checkQuota(c *claim, cmd *Command) *api.Error {
	if s.format < 2 || cmd.ClaimQuota == 0 || c.key != cmd.Caller.Key || s.ledger.byKey[c.key].claims < cmd.ClaimQuota {
		return nil
	}
	return pastClaimQuota(c.key, cmd.ClaimQuota)
}

func pastMaxClaims(limit int) *api.Error {
	return overloaded("the cluster has its limit of %d claims (--max-claims)", limit)
}

func pastClaimQuota(key string, quota int) *api.Error {
	err := overloaded("the key %s has its quota of %d claims", key, quota)
	err.Quota = api.QuotaClaims
	return err
}

// checkGrowth refuses to let the state pass its limit in bytes, or a key its share
// of any limit.
func (s *State) checkGrowth(key string, more usage) *api.Error {
	if s.format < 2 {
		return nil
	}
	return s.entry.checkGrowth(key, s.ledger.byKey[key], s.ledger.total, more)
}

// pastShare reports whether a key that has own, of a used total, would pass its
// share of a limit if it took more.
func (e *Entry) pastShare(own, total, more, limit int) bool {
	return e.KeyShare > 0 && limit > 0 && more > 0 && own > 0 && own+more > e.KeyShare*(limit-total-more)
}

func (e *Entry) checkGrowth(key string, own, total, more usage) *api.Error {
	switch {
	case e.MaxBytes > 0 && more.bytes > 0 && total.bytes+more.bytes > e.MaxBytes:
		return overloaded("the cluster's claims and sessions have their limit of %d bytes (--max-state-bytes)", e.MaxBytes)
	case e.pastShare(own.bytes, total.bytes, more.bytes, e.MaxBytes):
		return overloaded("the key %s has its share of the cluster's %d bytes of state (--max-state-bytes)", key, e.MaxBytes)
	case e.pastShare(own.claims, total.claims, more.claims, e.MaxClaims):
		return overloaded("the key %s has its share of the cluster's %d claims (--max-claims)", key, e.MaxClaims)
	case e.pastShare(own.sessions, total.sessions, more.sessions, e.MaxClaims):
		return overloaded("the key %s has its share of the cluster's %d sessions (--max-claims)", key, e.MaxClaims)
	}
	return nil
}
