package fsm

import (
	"time"

	"github.com/tidwall/btree"
)

const (
	maxSessionClaims = 10_000
	// A session ends in one step, so the names in its claims are bounded too.
	maxSessionNames = 100_000
	maxLockClaims   = 100_000
	// abandonAfter is how long a waiter outside a session keeps its place
	// with no request open.
	abandonAfter = 5 * time.Second
)

// State is the replicated state. Apply and BeginSnapshot need exclusive use of
// it; all other methods only read.
type State struct {
	counters

	locks    btree.Map[string, *lock] // never holds an idle lock
	claims   map[string]*claim        // waiters and holders; not those in a minimum hold
	minHolds map[*claim]struct{}      // the claims in phase inMinHold
	sessions btree.Map[string, *session]
	// dirty lists the locks whose queues may hold a grantable claim. It is
	// empty between entries unless a budget ran out.
	dirty      []*lock
	tombstones tombstoneTable
	history    history
	keyspace   keyStore

	// These are derived from the fields above, so a snapshot leaves them out.
	deadlines      deadlines
	contention     contention
	connected      map[*claim]struct{} // waiters outside a session with a request open
	holders        int                 // with ended claims in a minimum hold, and Redis keys
	waiters        int
	claimSum       uint64 // of each claim's digest
	ledger         ledger
	holdingWaiters int // owners that both hold and wait; with none, no cycle exists

	// copiers belong to the snapshots that are open, usually none or one.
	copiers []*copier

	// These last for one Apply.
	entry *Entry
	work  int
	out   Output
}

// counters is the part of the state that is plain numbers.
type counters struct {
	format      int    // decides which rules apply, and how a snapshot is written
	term        uint64 // the latest term opened; zero before the first
	now         time.Duration
	lastToken   uint64
	lastArrival uint64        // numbers claims and sessions in order of arrival
	holdOff     time.Duration // nothing is granted before this; zero once past
}

// New returns the state before the first entry.
func New() *State {
	return &State{
		counters:   counters{format: 1},
		contention: newContention(),
		claims:     map[string]*claim{},
		minHolds:   map[*claim]struct{}{},
		connected:  map[*claim]struct{}{},
		keyspace:   newKeyStore(),
		tombstones: tombstoneTable{index: map[uint64]ending{}, byKey: map[string]*keyTombstones{}},
		ledger:     newLedger(),
	}
}

// Format returns the format that the cluster has switched to. It starts at 1.
func (s *State) Format() int { return s.format }

// Now returns the cluster time of the last entry.
func (s *State) Now() time.Duration { return s.now }

// NextDeadline returns the cluster time at which an entry is next due, if any
// is. It is in the past when a budget left work over.
func (s *State) NextDeadline() (at time.Duration, ok bool) {
	if len(s.dirty) > 0 {
		return s.now, true
	}
	at, ok = s.holdOff, s.holdOff > 0
	if len(s.deadlines.heap) > 0 && (!ok || s.deadlines.heap[0].at < at) {
		return s.deadlines.heap[0].at, true
	}
	return at, ok
}
