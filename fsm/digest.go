package fsm

import "time"

// Digest returns a hash by which nodes can tell that their states have diverged.
// It takes constant time, and is the same on every node after the same entry,
// whether the node replayed the log or restored a snapshot.
//
// It covers the counters, each claim's token and each deadline, which is where a
// difference in the rules shows. It leaves out text, which checksums protect.
// Nodes of different releases compare digests, so how a state of a released
// format is hashed must not change.
func (s *State) Digest() uint64 {
	digest := hashWords(
		uint64(s.format), s.term, uint64(s.now), s.lastToken, s.lastArrival, uint64(s.holdOff), s.history.revision,
		uint64(s.locks.Len()), uint64(len(s.claims)), uint64(len(s.connected)), uint64(len(s.tombstones.index)),
		s.claimSum, s.deadlines.sum,
	)
	if ks := &s.keyspace; ks.inUse() {
		return hashWords(digest, ks.batches, uint64(ks.rotated), uint64(ks.horizon), uint64(s.ledger.total.bytes),
			uint64(len(ks.scripts)), uint64(ks.generations[recent].byID.Len()), uint64(ks.generations[older].byID.Len()))
	}
	return digest
}

// The state keeps sums of these digests. A sum does not depend on the order of
// its terms, and a term can be taken out again.

func (c *claim) digest() uint64 { return hashWords(c.arrival, c.token, uint64(c.permits), c.changeSeq) }

func (t *timer) digest(at time.Duration) uint64 { return hashWords(t.arrival, uint64(at)) }

// hashWords is a multiply-and-shift hash. Unlike hash/maphash, it gives the same
// result in every process.
func hashWords(words ...uint64) uint64 {
	const odd = 0x9E3779B97F4A7C15 // 2^64 divided by the golden ratio
	hash := uint64(odd)
	for _, word := range words {
		hash = (hash ^ word) * odd
		hash = (hash ^ hash>>32) * odd
		hash ^= hash >> 29
	}
	return hash
}
