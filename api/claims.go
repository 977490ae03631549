package api

// Mode says whom a claim shares its locks with.
type Mode string

// The modes. An empty Mode in a request means Exclusive.
const (
	Exclusive Mode = "exclusive"
	Shared    Mode = "shared"
)

// AcquireRequest is the body of POST /v1/acquire.
type AcquireRequest struct {
	// Lock or Locks, not both. Several are granted all at once or not at all.
	Lock  string   `json:"lock,omitempty"`
	Locks []string `json:"locks,omitempty"`
	// TTLMs or Session, not both. With neither, the lease is DefaultTTL.
	TTLMs   *int64 `json:"ttl_ms,omitempty"`
	Session string `json:"session,omitempty"`
	// WaitMs is how long the claim may queue. Zero tries once.
	WaitMs int64 `json:"wait_ms,omitempty"`
	// ID makes the request safe to send again. If empty, the node makes one.
	ID   string `json:"id,omitempty"`
	Mode Mode   `json:"mode,omitempty"`
	// Limit makes a shared claim a place in a semaphore.
	Limit *int64 `json:"limit,omitempty"`
	// Owner names one thread of work in the session, for re-entry and
	// deadlock detection.
	Owner string `json:"owner,omitempty"`
	// Priority orders waiters, highest first.
	Priority int64 `json:"priority,omitempty"`
	// MinHoldMs keeps the lock taken for this long after the grant.
	MinHoldMs int64 `json:"min_hold_ms,omitempty"`
	// MaxHoldMs ends the claim this long after the grant, renewed or not.
	MaxHoldMs *int64 `json:"max_hold_ms,omitempty"`
	// Label says who and why. If empty, the session's label is shown.
	Label string `json:"label,omitempty"`
	// Value is published for as long as the claim holds.
	Value string `json:"value,omitempty"`
	// Permits is how many of the semaphore's Limit places the claim takes; nil
	// means 1.
	Permits *int64 `json:"permits,omitempty"`
}

// Names returns the locks that the request asks for, from whichever field.
func (r *AcquireRequest) Names() []string {
	if r.Lock != "" {
		return []string{r.Lock}
	}
	return r.Locks
}

// Grant answers an acquire.
type Grant struct {
	ID    string   `json:"id"`
	Locks []string `json:"locks"`
	Mode  Mode     `json:"mode"`
	Token uint64   `json:"token"`
	// LeaseMs counts from the moment that the request was sent, never from the
	// reply. It includes the time spent waiting.
	LeaseMs int64 `json:"lease_ms"`
	// TTLMs is the claim's TTL, or its session's. It can be zero, for unknown,
	// if the leader runs a release that does not report it.
	TTLMs int64 `json:"ttl_ms,omitzero"`
	// MaxHoldLeftMs is when the maximum hold ends the claim, counted as LeaseMs
	// is. It is nil if the claim has no maximum hold.
	MaxHoldLeftMs *int64 `json:"max_hold_left_ms,omitempty"`
}

// IDRequest names a claim or a session. It is the body of POST /v1/release,
// and of a POST /v1/renew that changes nothing but the deadline.
type IDRequest struct {
	ID string `json:"id"`
}

// Released answers a release, and the closing of a session.
type Released struct {
	Released bool `json:"released"`
}

// RenewRequest is the body of POST /v1/renew. With TTLMs or Value it is a
// change: see Call.Change.
type RenewRequest struct {
	ID string `json:"id"`
	// TTLMs is the claim's TTL from now on. A deadline that was already reported
	// never moves back. A session's claim has no TTL of its own to set.
	TTLMs *int64 `json:"ttl_ms,omitempty"`
	// Value replaces the published value. A pointer to "" clears it.
	Value *string `json:"value,omitempty"`
	// Seq numbers the claim's changes, rising from 1. A change whose number is
	// not above the last one applied is not applied, so a late duplicate cannot
	// undo a newer change. If nil, the node takes the next number.
	Seq *uint64 `json:"seq,omitempty"`
}

// Renewal answers the renewal of a claim.
type Renewal struct {
	Locks []string `json:"locks"`
	Token uint64   `json:"token"`
	// LeaseMs counts from the moment that the request was sent.
	LeaseMs int64 `json:"lease_ms"`
	// TTLMs and MaxHoldLeftMs are as in Grant.
	TTLMs         int64  `json:"ttl_ms,omitzero"`
	MaxHoldLeftMs *int64 `json:"max_hold_left_ms,omitempty"`
	// Seq is the number of the last change that was applied, or zero.
	Seq uint64 `json:"seq,omitzero"`
}

// ClaimState says whether a claim has its locks yet.
type ClaimState string

// The states of a claim that has not ended.
const (
	ClaimWaiting ClaimState = "waiting"
	ClaimHolding ClaimState = "holding"
)

// ClaimView answers GET /v1/claims/{id}. Reading it renews nothing.
type ClaimView struct {
	Locks []string   `json:"locks"`
	Mode  Mode       `json:"mode"`
	State ClaimState `json:"state"`
	// Lock and Position are a waiter's: its place, from 1, in the queue of Lock.
	Lock     string `json:"lock,omitempty"`
	Position int    `json:"position,omitzero"`
	// The other fields are a holder's. LeaseMs and MaxHoldLeftMs are what is left.
	Token         uint64 `json:"token,omitzero"`
	TTLMs         int64  `json:"ttl_ms,omitzero"`
	LeaseMs       int64  `json:"lease_ms,omitzero"`
	MaxHoldLeftMs *int64 `json:"max_hold_left_ms,omitempty"`
	Seq           uint64 `json:"seq,omitzero"`
}

// ValidateRequest is the query of GET /v1/validate.
type ValidateRequest struct {
	Lock  string `json:"lock"`
	Token uint64 `json:"token"`
}

// Validity says that a token holds a lock, and in which mode at the strongest.
type Validity struct {
	Valid bool `json:"valid"`
	Mode  Mode `json:"mode"`
}

// RevokeRequest is the body of POST /v1/revoke.
type RevokeRequest struct {
	Lock  string `json:"lock"`
	Token uint64 `json:"token"`
	// Reason is kept in the history.
	Reason string `json:"reason,omitempty"`
	// By says who asks. The history keeps it beside the name of the API key.
	By string `json:"by,omitempty"`
	// ID makes the request safe to send again. If empty, the node makes one.
	ID string `json:"id,omitempty"`
}

// Revoked answers a revoke.
type Revoked struct {
	Revoked bool `json:"revoked"`
}
