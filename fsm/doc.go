// Package fsm is Picket's replicated state machine. It holds every rule about
// locks, and has no clock, goroutine or I/O of its own, so the same log gives
// the same state on every node.
//
// # Claims, locks and sessions
//
// A claim is one request for one or more locks, under an id that the caller
// chose. It waits, then holds, then ends. Each grant takes the next fencing
// token from one counter. A lock exists only while a claim holds it or waits for
// it. A holder has a lease of its own, or shares that of a session. Within a
// session, an owner is one thread of work: it may re-enter a lock that it holds,
// and a claim that would deadlock it is refused.
//
// A shared claim with a limit is a semaphore's, and takes one or more permits. A
// holder can replace its TTL or its published value with a numbered [Change].
//
// When an id ends, a tombstone records how. A retry or a late duplicate of a
// request therefore gets the same answer, and never takes effect twice.
//
// # Time
//
// Each [Entry] carries the cluster time, which the leader read from its
// monotonic clock. Leases, waits and holds are deadlines in one heap, and end
// only when an entry with a later time applies. [State.NextDeadline] tells the
// leader when to commit one.
//
// # Applying an entry
//
// [State.Apply] runs an entry's renewals, then the expiries that are due, then
// the grants that those allow, then its other commands. Each of the last three
// stages counts its work against [Entry.Budget] and leaves the rest to the next
// entry, so that no entry takes long.
//
// All locks serve their waiters in one order, by priority and then arrival. Each
// waiter is filed under one lock that blocks it, and is examined only when that
// lock changes. A hand-over costs the same however long the queue is.
//
// A refusal is a [Result], not an error. [Command.Check] keeps malformed commands
// out of the log, and [State.Check] states the invariants for tests.
//
// # Redis keys
//
// The leader runs Redis commands and scripts on a draft of the next entry, from
// [State.Draft], and the entry logs their effects. Effects apply before anything
// else in their entry, whole and outside its budget, so they meet the state on
// which they were drafted. A string or a hash holds the lock of its name through
// a claim of its own, which is how the two protocols exclude each other.
//
// # Snapshots
//
// [State.BeginSnapshot] copies the state in short slices while entries go on
// applying. Until it has finished, each rule saves a claim, lock or session
// before it first changes it. [State.Digest] lets nodes compare their states.
//
// # The rules are part of the stored format
//
// Nodes of different releases apply the same log, and a node replays its log
// after an upgrade. Anything that changes what an entry does, even how work is
// counted, needs a new format. The logs in testdata pin the rules of each
// format. A cluster switches to format 2 with its first entry in that format:
// see [Entry.Format]. Permits, changes, Redis keys and a token floor in every term
// need it.
//
// The package exists for the Picket server. Most programs need only api, client
// and fencing, but what a release has exported here keeps working.
package fsm
