package api

import "time"

// LockRequest is the query of GET /v1/lock.
type LockRequest struct {
	Name string `json:"name"`
	// After is the Revision of an earlier view. With WaitMs, the answer waits
	// until the lock has changed since then, or the time is up.
	After  *uint64 `json:"after,omitempty"`
	WaitMs int64   `json:"wait_ms,omitempty"`
}

// LockView says who holds a lock and who waits for it.
type LockView struct {
	Name string `json:"name"`
	// Holders are in the order of their tokens, and Waiters in the order of
	// service. Each lists the first 1,000, or the first 10 in a page of locks.
	Holders     []Holder `json:"holders"`
	Waiters     []Waiter `json:"waiters"`
	HolderCount int      `json:"holder_count"`
	WaiterCount int      `json:"waiter_count"`
	// Revision never falls, and rises whenever a holder or a waiter comes or
	// goes, or a holder's value changes. A free lock has no state, so it shows
	// the cluster's revision.
	Revision uint64 `json:"revision"`
}

// Holder is a claim that holds a lock.
type Holder struct {
	Token uint64 `json:"token"`
	Mode  Mode   `json:"mode"`
	Label string `json:"label"`
	Value string `json:"value"`
	Owner string `json:"owner,omitempty"`
	Limit int64  `json:"limit,omitzero"`
	// Since is the leader's wall time at the grant, for display.
	Since time.Time `json:"since"`
	// LeaseMs is what is left of the lease or, if Ended, of the minimum hold.
	LeaseMs int64 `json:"lease_ms"`
	// Ended marks a claim that is over, but whose minimum hold still blocks
	// the lock. It has no Value and does not validate.
	Ended bool `json:"ended,omitzero"`
	// Permits is set if the claim takes more than one place in a semaphore.
	Permits int64 `json:"permits,omitzero"`
	// Key is the name of the API key that made the claim.
	Key string `json:"key,omitempty"`
	// Redis marks a key of the Redis protocol. Its Value is never shown, because a
	// Redis lock's value is the secret that unlocks it.
	Redis bool `json:"redis,omitzero"`
	// NoExpiry marks a Redis key that has no TTL. LeaseMs is then zero.
	NoExpiry bool `json:"no_expiry,omitzero"`
}

// Waiter is a claim in a lock's queue.
type Waiter struct {
	Mode     Mode   `json:"mode"`
	Label    string `json:"label"`
	Owner    string `json:"owner,omitempty"`
	Limit    int64  `json:"limit,omitzero"`
	Priority int64  `json:"priority"`
	// Since is the leader's wall time at the claim's arrival, for display.
	Since time.Time `json:"since"`
	// WaitMs is what is left of the wait.
	WaitMs int64 `json:"wait_ms"`
	// Permits is set if the claim takes more than one place in a semaphore.
	Permits int64 `json:"permits,omitzero"`
	// Key is the name of the API key that made the claim.
	Key string `json:"key,omitempty"`
}

// LocksRequest is the query of GET /v1/locks.
type LocksRequest struct {
	Prefix string `json:"prefix,omitempty"`
	// After is the Next of the page before.
	After string `json:"after,omitempty"`
	// Limit is the page size; nil means 100.
	Limit *int64 `json:"limit,omitempty"`
}

// LockPage is one page of the locks that are held or waited for, in name order.
type LockPage struct {
	Locks []LockView `json:"locks"`
	// Next is empty on the last page.
	Next string `json:"next"`
}
