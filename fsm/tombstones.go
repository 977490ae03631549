package fsm

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"time"
)

const (
	// An id is remembered for tombstoneTTL. Past maxTombstones, the key that has
	// the most loses its oldest early.
	tombstoneTTL  = 2 * time.Minute
	maxTombstones = 1_000_000

	// Ids are dropped a bucket at a time, and only a few buckets an entry.
	bucketSize      = 2048
	bucketSpan      = 10 * time.Second
	bucketsPerEntry = 8
)

// outcome is how an id ended. The numbers are stored.
type outcome uint8

const (
	outcomeUnknown      outcome = 0 // never seen, or long forgotten
	outcomeReleased     outcome = 1
	outcomeExpired      outcome = 2
	outcomeRevoked      outcome = 3
	outcomeMaxHold      outcome = 4
	outcomeSessionEnded outcome = 5
	outcomeAbandoned    outcome = 6
	outcomeBusy         outcome = 7 // refused, at once or when its wait ran out
	outcomeDeadlock     outcome = 8
)

// idSpace keeps the ids of different things apart.
type idSpace byte

const (
	claimID   idSpace = 'c'
	sessionID idSpace = 's'
	revokeID  idSpace = 'r'
)

type ending struct {
	how outcome
	// fingerprint tells a repeat from another request under the same id.
	fingerprint uint32
}

type tombstoneRecord struct {
	hash uint64
	ending
}

// bucket holds one key's ids that ended within bucketSpan of opened. Its records
// are only appended to, so a snapshot can share them.
type bucket struct {
	key     string // empty with keys off, and in format 1
	opened  time.Duration
	records []tombstoneRecord
}

// tombstoneTable remembers ids that are over, so that a late copy of a request
// cannot take effect again. It keeps 64-bit hashes: the worst that a
// collision can do is refuse a fresh id.
type tombstoneTable struct {
	index   map[uint64]ending
	buckets []*bucket                 // oldest first
	byKey   map[string]*keyTombstones // of the keys that have a bucket
}

type keyTombstones struct {
	buckets []*bucket // oldest first
	count   int
}

func hashID(space idSpace, id string) uint64 {
	var buf [65]byte
	sum := sha256.Sum256(append(append(buf[:0], byte(space)), id...))
	return binary.LittleEndian.Uint64(sum[:])
}

// fingerprint hashes the fields that a retry of an acquire must not change.
func fingerprint(names []string, shared bool, session string, permits int32) uint32 {
	if len(names) > 1 {
		names = slices.Sorted(slices.Values(names))
	}
	buf := append(append(make([]byte, 0, 128), modeOf(shared)...), session...)
	for _, name := range names {
		buf = append(append(buf, 0), name...)
	}
	if permits > 1 {
		buf = binary.LittleEndian.AppendUint32(append(buf, 1), uint32(permits))
	}
	return crc32.ChecksumIEEE(buf)
}

func (c *Command) fingerprint() uint32 { return fingerprint(c.Locks, c.Shared, c.Session, c.Permits) }

func (t *tombstoneTable) get(space idSpace, id string) (ending, bool) {
	end, ok := t.index[hashID(space, id)]
	return end, ok
}

// addTombstone records an id, unless it is there already, and returns what stands.
func (s *State) addTombstone(key string, space idSpace, id string, end ending) ending {
	t, hash := &s.tombstones, hashID(space, id)
	if earlier, ok := t.index[hash]; ok {
		return earlier
	}
	if s.format < 2 {
		key = "" // all keys share one window
	}
	own := t.byKey[key]
	if own == nil || len(own.last().records) == bucketSize || s.now >= own.last().opened+bucketSpan {
		own = t.addBucket(&bucket{key: key, opened: s.now})
	}
	own.last().records = append(own.last().records, tombstoneRecord{hash, end})
	own.count++
	t.index[hash] = end
	return end
}

// tombstone returns how a command's id, which is not live, ended. It records an
// unknown id too: a release can overtake its acquire, which must then not be granted.
func (s *State) tombstone(cmd *Command, space idSpace) outcome {
	return s.addTombstone(cmd.Caller.Key, space, cmd.ID, ending{how: outcomeUnknown}).how
}

func (k *keyTombstones) last() *bucket { return k.buckets[len(k.buckets)-1] }

func (t *tombstoneTable) addBucket(b *bucket) *keyTombstones {
	own := t.byKey[b.key]
	if own == nil {
		own = new(keyTombstones)
		t.byKey[b.key] = own
	}
	own.buckets, own.count = append(own.buckets, b), own.count+len(b.records)
	t.buckets = append(t.buckets, b)
	return own
}

func (t *tombstoneTable) copyBuckets() []bucket {
	copies := make([]bucket, len(t.buckets))
	for i, b := range t.buckets {
		copies[i] = *b
	}
	return copies
}

func (t *tombstoneTable) prune(now time.Duration) {
	for range min(bucketsPerEntry, len(t.buckets)) {
		b := t.buckets[0]
		if now < b.opened+bucketSpan+tombstoneTTL {
			if len(t.index) <= maxTombstones {
				return
			}
			if b = t.largest().buckets[0]; len(t.index)-len(b.records) < maxTombstones {
				return
			}
		}
		t.drop(b)
	}
}

// largest returns the tombstones of the key that has the most. Names break a tie,
// so that the order of the map does not matter.
func (t *tombstoneTable) largest() (most *keyTombstones) {
	for key, own := range t.byKey {
		if most == nil || own.count > most.count || own.count == most.count && key < most.last().key {
			most = own
		}
	}
	return most
}

// drop forgets a bucket, which must be its key's oldest.
func (t *tombstoneTable) drop(b *bucket) {
	for _, r := range b.records {
		delete(t.index, r.hash)
	}
	i := slices.Index(t.buckets, b)
	t.buckets = slices.Delete(t.buckets, i, i+1)
	own := t.byKey[b.key]
	if own.buckets, own.count = slices.Delete(own.buckets, 0, 1), own.count-len(b.records); len(own.buckets) == 0 {
		delete(t.byKey, b.key)
	}
}
