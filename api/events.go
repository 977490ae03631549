package api

import "time"

// EventType says what happened to a claim.
type EventType string

// The types of event. Later releases may add more.
const (
	EventQueued  EventType = "queued"  // it began to wait
	EventLeft    EventType = "left"    // it stopped waiting, without a grant
	EventGranted EventType = "granted" // it began to hold
	EventEnded   EventType = "ended"   // it stopped holding
	EventFreed   EventType = "freed"   // the minimum hold that outlasted it is over
	EventUpdated EventType = "updated" // it published another value
)

// Event is one entry of the history.
type Event struct {
	// Revision numbers the cluster's events from 1, alike on every node.
	Revision uint64    `json:"revision"`
	Type     EventType `json:"type"`
	// Time is the leader's wall time, for display.
	Time  time.Time `json:"time"`
	Locks []string  `json:"locks"`
	Mode  Mode      `json:"mode"`
	Token uint64    `json:"token,omitzero"`
	Label string    `json:"label"`
	Owner string    `json:"owner,omitempty"`
	// Reason says why a claim left or ended. A wait that ran out is expired.
	Reason Reason `json:"reason,omitempty"`
	// SessionReason goes with ReasonSessionEnded: expired, or released if the
	// session was closed.
	SessionReason Reason `json:"session_reason,omitempty"`
	// WaitedMs goes with granted and left, and HeldMs with ended and freed.
	WaitedMs int64 `json:"waited_ms,omitzero"`
	HeldMs   int64 `json:"held_ms,omitzero"`
	// MinHoldLeftMs goes with ended, if the claim goes on blocking the lock.
	MinHoldLeftMs int64 `json:"min_hold_left_ms,omitzero"`
	// Revocation goes with ReasonRevoked.
	Revocation *Revocation `json:"revocation,omitempty"`
	// Permits is set if the claim takes more than one place in a semaphore.
	Permits int64 `json:"permits,omitzero"`
	// Key is the name of the API key that made the claim. Events from before the
	// switch to format 2 have none.
	Key string `json:"key,omitempty"`
	// Redis marks an event of a key of the Redis protocol.
	Redis bool `json:"redis,omitzero"`
}

// Revocation says who revoked a claim, and why.
type Revocation struct {
	Reason string `json:"reason"`
	// By is the caller's own word or, failing that, its network address.
	By string `json:"by"`
	// Key is the name of the caller's API key.
	Key string `json:"key,omitempty"`
}

// EventsRequest is the query of GET /v1/events.
type EventsRequest struct {
	Prefix string `json:"prefix,omitempty"`
	// After is a revision. Zero starts at the oldest event kept. With nil, a
	// page does the same, and a stream starts at the present.
	After *uint64 `json:"after,omitempty"`
	// Limit is the page size; nil means 100.
	Limit *int64 `json:"limit,omitempty"`
}

// EventPage is one page of the history, oldest first.
type EventPage struct {
	Events []Event `json:"events"`
	// Next is the After of the following page. It equals Revision once the
	// history has been read to its end.
	Next uint64 `json:"next"`
	// Revision is that of the cluster's latest event.
	Revision uint64 `json:"revision"`
	// Begins is nil while the history has every event since the cluster was formed.
	Begins *HistoryStart `json:"begins,omitempty"`
}

// HistoryStart is the oldest event that the cluster still has, on any lock.
type HistoryStart struct {
	Revision uint64    `json:"revision"`
	Time     time.Time `json:"time"`
}
