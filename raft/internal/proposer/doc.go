// Package proposer is the leader's one write path: it turns requests into log
// entries, and entries' results into answers.
//
// # One entry at a time
//
// A Proposer has at most one entry in flight. The next entry takes whatever has
// queued meanwhile, so batches grow with the load and a lone request waits for
// nothing. A read is a request with no command. It is answered once an entry
// made after it has applied, which proves that this node still led.
//
// # Keys take turns
//
// Renewals, releases and other commands queue in three lanes, and every entry
// takes from each. Within a lane, API keys take turns, and each has a share of its
// room. One key's backlog therefore delays only that key.
//
// # One Proposer for each term
//
// Every entry carries the cluster time: the time of the last entry before this
// term, plus what this node's clock has run since the term's first entry
// applied. A caller counts its lease from when it sent its request. That is
// safe only within one term's clock, so every request ends with its Proposer,
// and the caller sends it again to the next leader.
//
// # Parked requests
//
// An acquire that joins a lock's queue is parked until a later entry grants or
// ends the claim. When a claim's last parked request is abandoned, the Proposer
// logs a disconnect, so that the lock is not granted to a caller who has gone.
//
// # Redis jobs
//
// A batch of Redis commands is not logged. It runs here, on a draft of the next
// entry, and the entry carries its effects (redis.go). Jobs take turns by the work
// that they cause, within a budget for each entry (redis_queue.go).
package proposer
