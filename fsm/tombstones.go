package fsm

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"time"
)

const (
	// An id is remembered for this long, or until this many more have ended.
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

// bucket holds ids that ended within bucketSpan of opened. Its records are
// only appended to, so a snapshot can share them.
type bucket struct {
	opened  time.Duration
	records []tombstoneRecord
}

// tombstoneTable remembers ids that are over, so that a late copy of a request
// cannot take effect again. It keeps 64-bit hashes: the worst that a
// collision can do is refuse a fresh id.
type tombstoneTable struct {
	index   map[uint64]ending
	buckets []bucket // oldest first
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

// add records an id, unless it is there already, and returns what stands.
func (t *tombstoneTable) add(space idSpace, id string, end ending, now time.Duration) ending {
	hash := hashID(space, id)
	if earlier, ok := t.index[hash]; ok {
		return earlier
	}
	if n := len(t.buckets); n == 0 || len(t.buckets[n-1].records) == bucketSize || now >= t.buckets[n-1].opened+bucketSpan {
		t.buckets = append(t.buckets, bucket{opened: now})
	}
	last := &t.buckets[len(t.buckets)-1]
	last.records = append(last.records, tombstoneRecord{hash, end})
	t.index[hash] = end
	return end
}

// tombstone returns how an id that is not live ended. It records an unknown id
// too: a release can overtake its acquire, which must then not be granted.
func (t *tombstoneTable) tombstone(space idSpace, id string, now time.Duration) outcome {
	return t.add(space, id, ending{how: outcomeUnknown}, now).how
}

func (t *tombstoneTable) prune(now time.Duration) {
	for range min(bucketsPerEntry, len(t.buckets)) {
		oldest := t.buckets[0]
		if now < oldest.opened+bucketSpan+tombstoneTTL && len(t.index)-len(oldest.records) < maxTombstones {
			return
		}
		for _, r := range oldest.records {
			delete(t.index, r.hash)
		}
		t.buckets[0] = bucket{}
		t.buckets = t.buckets[1:]
	}
}
