package fsm

import (
	"time"

	"github.com/picketlock/picket/internal/keyspace"
)

const (
	// keyLabel is the label of every Redis key.
	keyLabel = "Redis key"

	// What the state is charged for a key besides its claim, for each of its items,
	// and for a script. See claimBytes.
	keyBytes     = 100
	keyItemBytes = 24
	scriptBytes  = 1 << 10
)

// keyStore is what the Redis protocol adds to the state. In this package a "key"
// field is still the name of an API key.
type keyStore struct {
	keyspaceCounters
	keys        map[string]*redisKey // by lock name
	scripts     map[string]script    // by SHA-1
	generations [2]*generation       // of connections: recent, older

	// These are derived.
	lists       int // how many keys are lists
	scriptUsage ledger

	// These are this node's own.
	scratch     fitScratch
	skipWakeUps bool
}

type keyspaceCounters struct {
	batches uint64 // how many have applied
	// rotated is when the recent generation began. Every connection that has been
	// forgotten was last used before horizon.
	rotated, horizon time.Duration
}

func newKeyStore() keyStore {
	return keyStore{
		keys: map[string]*redisKey{}, scripts: map[string]script{}, scriptUsage: newLedger(),
		generations: [2]*generation{newGeneration(), newGeneration()},
	}
}

// inUse reports whether any Redis command has ever run in this cluster.
func (ks *keyStore) inUse() bool { return ks.batches > 0 }

// redisKey is a Redis key. Its claim is in phase forKey, has the lock's name as its id,
// and gives it a deadline and a place in the limits. The claim of a string or a hash is
// the exclusive holder of that lock; any other has no lock and no token.
//
// Invariant: the claim is not in State.claims, so no renewal or release can reach
// it. Its value stays empty, so no view can show the key's content.
type redisKey struct {
	claim
	content keyspace.Value // its Items are replaced, never changed
	oneLock [1]*lock       // backs claim.locks
}

// keyRecord is all that a snapshot keeps of a key, and what a draft knows of one.
type keyRecord struct {
	name      string // of its lock
	key       string // the API key that created it
	content   keyspace.Value
	token     uint64
	until     time.Duration // zero if it never expires
	arrival   uint64
	began     time.Duration
	beganWall int64
}

func (k *redisKey) record() keyRecord {
	return keyRecord{k.id, k.key, k.content, k.token, k.until, k.arrival, k.began, k.beganWall}
}

func (r *keyRecord) exists() bool { return r.content.Kind != keyspace.None }

// usage is what the ledger is charged for the key's claim and content together.
func (r *keyRecord) usage() usage {
	if !r.exists() {
		return usage{}
	}
	bytes := claimBytes + len(r.name) + len(r.key) + len(keyLabel) + valueBytes(r.content)
	if r.content.Kind.HoldsLock() {
		bytes += lockBytes + len(r.name)
	}
	return usage{claims: 1, bytes: bytes}
}

func valueBytes(v keyspace.Value) int {
	return keyBytes + keyItemBytes*len(v.Items) + textBytes(v.Items)
}

func textBytes(texts []string) (n int) {
	for _, text := range texts {
		n += len(text)
	}
	return n
}

func keyIsDue(until, now time.Duration) bool { return until > 0 && until <= now }

type script struct{ sha, source, key string }

func (sc script) usage() usage { return usage{bytes: scriptBytes + len(sc.source)} }

func (ks *keyStore) addScript(sc script) {
	if _, ok := ks.scripts[sc.sha]; !ok {
		ks.scripts[sc.sha] = sc
		ks.scriptUsage.charge(sc.key, sc.usage(), 1)
	}
}

// addKey makes a key part of the state, for the rules and for Restore alike.
func (s *State) addKey(r *keyRecord) *redisKey {
	k := &redisKey{content: r.content, claim: claim{
		id: r.name, key: r.key, label: keyLabel, timer: timer{arrival: r.arrival},
		progress: progress{
			phase: forKey, blocker: noBlocker, permits: 1,
			token: r.token, until: r.until, began: r.began, beganWall: r.beganWall,
		},
	}}
	if r.content.Kind.HoldsLock() {
		l, ok := s.locks.Get(r.name)
		if !ok {
			l = &lock{name: r.name}
			s.locks.Set(l.name, l)
		}
		k.oneLock[0] = l
		k.locks = k.oneLock[:]
	}
	s.keyspace.keys[r.name] = k
	s.chargeContent(k, 1)
	s.attach(&k.claim)
	return k
}

func (s *State) chargeContent(k *redisKey, sign int) {
	s.ledger.charge(k.key, usage{bytes: valueBytes(k.content)}, sign)
	if k.content.Kind == keyspace.List {
		s.keyspace.lists += sign
	}
}

func (s *State) removeKey(k *redisKey, why cause) {
	s.saveKey(k)
	s.recordKey(k, event{kind: eventEnded, cause: why, took: s.now - k.began})
	delete(s.keyspace.keys, k.id)
	s.chargeContent(k, -1)
	s.discard(&k.claim)
}

// endKey removes the key of a claim that has expired or is revoked.
func (s *State) endKey(c *claim, why cause) {
	s.work++
	s.removeKey(s.keyspace.keys[c.id], why)
	s.announceFree(c)
}

// recordKey records an event on the key's lock, if it has one. Redisson makes a helper
// key for every unlock, so a helper's events are left out, unless somebody revokes it.
func (s *State) recordKey(k *redisKey, e event) {
	switch {
	case len(k.locks) == 0:
	case e.how == outcomeRevoked || !isHelper(k.id):
		s.record(&k.claim, e)
	default:
		s.saveLock(k.locks[0])
		k.locks[0].revision = max(s.history.revision, 1) // to saveLock, zero means no lock
	}
}

func isHelper(lockName string) bool {
	_, helper := keyspace.Subject(keyspace.KeyOf(lockName).Name)
	return helper
}

// onlyHelper reports whether nothing but a helper key uses the lock.
func (l *lock) onlyHelper() bool {
	return l.queue == nil && l.holders.first().phase == forKey && isHelper(l.name)
}

// SkipWakeUps says whether Apply leaves out of Output.Published the messages that
// it makes itself for a lock that has come free. It changes no replicated state, and
// is for the Picket server alone, which skips them while it has no subscriber.
func (s *State) SkipWakeUps(skip bool) { s.keyspace.skipWakeUps = skip }

// announceFree wakes Redisson's waiters for each lock that the end of c has left free.
// They sleep until a message comes or the holder's TTL is up, and no script has
// published one.
func (s *State) announceFree(c *claim) {
	if s.keyspace.skipWakeUps || !s.keyspace.inUse() {
		return
	}
	for _, l := range c.locks {
		if !l.idle() || isHelper(l.name) {
			continue
		}
		key, fairHead := keyspace.KeyOf(l.name), ""
		if s.keyspace.lists > 0 {
			if queue := s.keyspace.keys[key.FairQueue().LockName()]; queue != nil && queue.content.Kind == keyspace.List {
				fairHead = queue.content.Items[0]
			}
		}
		if len(fairHead) > keyspace.MaxLockNameBytes {
			fairHead = "" // it names no thread
		}
		s.out.Published = key.AppendWakeUps(s.out.Published, fairHead)
	}
}

// takenNatively reports whether a native claim, or the hold-off, keeps a Redis key
// from taking the lock at the time now. It also returns how long that may last.
//
// A waiter counts, so Redis callers never overtake one. An overdue claim counts too:
// a renewal later in the same entry can still extend it.
func (s *State) takenNatively(name string, now time.Duration) (left time.Duration, taken bool) {
	const soon = 100 * time.Millisecond
	if s.holdOff > now {
		return max(s.holdOff-now, soon), true
	}
	l, ok := s.locks.Get(name)
	if !ok {
		return 0, false
	}
	if first := l.holders.first(); first != nil && first.phase != forKey {
		return max(first.leaseEnd()-now, soon), true
	}
	return soon, l.queue != nil
}
