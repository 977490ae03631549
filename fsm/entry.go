package fsm

import (
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
)

// Entry is one record of the replicated log. It carries everything that
// decides its outcome, the leader's limits included.
type Entry struct {
	// Term is the Raft term in which Time was read.
	Term uint64
	// Time is the cluster time. An entry that opens a term leaves it at zero.
	Time time.Duration
	// Wall is the leader's wall clock in Unix microseconds. It is shown to
	// people and seeds the token counter once; it decides nothing else.
	Wall int64
	// Budget bounds each of the entry's three stages (expiries, the grants
	// that follow, commands), counted in claims times their locks. What does
	// not fit is left to the next entry. It must be positive.
	Budget int
	// MaxClaims bounds the number of claims, and that of sessions.
	MaxClaims int

	// Open marks the first entry of a term.
	Open bool
	// TokenFloor and HoldOff count in the cluster's very first entry. From format
	// 2 on, every entry that opens a term raises the token counter to TokenFloor.
	TokenFloor uint64
	HoldOff    time.Duration

	Commands []Command

	// Format is the format in which the entry is logged; zero means 1. The first
	// entry in a higher format than the state's switches the state to it, for
	// good. An entry in a lower one runs under the rules of the state's.
	Format int
	// Digest is the leader's State.Digest before this entry, or zero. No rule
	// reads it, and format 1 does not store it.
	Digest uint64

	// These limits apply from format 2 on, and zero turns each off. MaxBytes bounds
	// the size of the claims and sessions. KeyShare divides MaxBytes and MaxClaims
	// among keys: a key may have at most this many times what it leaves free.
	MaxBytes, KeyShare int

	// effects is what Redis commands did on the leader, or nil. State.Draft sets it.
	effects *effects
}

// Op says what a Command does. The numbers are stored: never change one.
type Op uint8

// The operations, with the fields that each reads besides ID and Caller.
const (
	OpAcquire      Op = 1 // Locks, Session down to MaxHold, and Permits
	OpRelease      Op = 2
	OpRenew        Op = 3 // Change
	OpRevoke       Op = 4 // Locks[0], Token, Reason, By
	OpDisconnect   Op = 5 // no request is open for this waiter any more
	OpOpenSession  Op = 6 // TTL, Label
	OpRenewSession Op = 7
	OpCloseSession Op = 8

	lastOp = OpCloseSession
)

// Caller is who sent a command. With keys off, everybody is a nameless admin.
type Caller struct {
	Key   string
	Admin bool
}

// mayUse reports whether the caller may touch a claim or a session that the
// named key made. One made before keys were turned on is guarded by its id.
func (c Caller) mayUse(maker string) bool { return c.Admin || maker == "" || maker == c.Key }

// Command is one change, already checked against the rules in api.
type Command struct {
	Op     Op
	ID     string // of the claim, the session or the revoke
	Caller Caller
	Locks  []string

	Session  string
	Owner    string
	Label    string
	Value    string
	Shared   bool
	Limit    int32 // zero for none
	Priority int32
	TTL      time.Duration // unused with Session
	Wait     time.Duration
	MinHold  time.Duration
	MaxHold  time.Duration // zero for none

	Token  uint64
	Reason string
	By     string

	// Permits is how much of Limit the claim takes; zero means 1. More than 1
	// needs format 2.
	Permits int32
	// Change is zero for a plain renewal. Anything else needs format 2.
	Change Change
	// ClaimQuota is the most claims that the caller's key may have, or zero. It
	// applies to an acquire, from format 2 on.
	ClaimQuota int
}

// Change is a new TTL or value, or both, that a renewal gives to a holder.
type Change struct {
	// Seq numbers the claim's changes, from 1. With last as the number of the last
	// change applied, which Result.Seq reports:
	//
	//   - above last, the change is applied;
	//   - below last, the command is a plain renewal;
	//   - equal to last, it is a plain renewal if the claim has that TTL and value,
	//     and is otherwise refused as id_reused.
	Seq   uint64
	TTL   time.Duration // zero keeps the TTL
	Value *string       // nil keeps the value
}

func (c *Command) permits() int32 { return max(c.Permits, 1) }

// IsRenewal reports whether the command runs before its entry's expiries, and
// outside its budget. A renewal that sets a value does not: it is ordinary work.
func (c *Command) IsRenewal() bool {
	return (c.Op == OpRenew && c.Change.Value == nil) || c.Op == OpRenewSession
}

// Result is the outcome of one command. If none of Refusal, Waiting and
// Deferred is set, the command is done.
type Result struct {
	Refusal *api.Error
	// Waiting says that the claim is queued. A Settlement will follow.
	Waiting bool
	// Deferred says that the entry's budget ran out first. Nothing happened.
	Deferred bool

	Token uint64
	// Deadline is the cluster time at which the lease ends.
	Deadline time.Duration
	// Locks answers OpRenew.
	Locks []string
	// TTL answers OpOpenSession, OpAcquire and OpRenew. For a claim in a session
	// it is the session's.
	TTL time.Duration
	// Claims answers OpRenewSession. It is shared: do not change it.
	Claims []string
	// MaxHoldEnd is the cluster time at which a holder's maximum hold ends it, or
	// zero if it has none.
	MaxHoldEnd time.Duration
	// Seq is the number of the last change applied to a holder, or zero.
	Seq uint64
}

// Settlement is the end of a wait: a grant or a refusal.
type Settlement struct {
	ID string
	Result
}

// Output is what applying an entry gave.
type Output struct {
	// Ignored says that the entry was stamped in another term, and did nothing.
	Ignored bool
	// Results has one result for each command.
	Results []Result
	// Settled lists the waits that ended, some perhaps begun by this entry.
	Settled         []Settlement
	SessionsExpired int

	// Published lists the messages for Redis subscribers, in order.
	Published []keyspace.Message
	// DraftRefused says that the entry's Redis effects do not fit the state, so none
	// of them applied and their replies are void. Its commands ran as usual.
	DraftRefused bool
}
