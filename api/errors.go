package api

// Code is the kind of an Error. Programs act on it, never on the message.
type Code string

// The codes, with their HTTP statuses.
const (
	CodeInvalid          Code = "invalid"            // 400: Field breaks a rule
	CodeUnauthenticated  Code = "unauthenticated"    // 401
	CodeForbidden        Code = "forbidden"          // 403
	CodeNotFound         Code = "not_found"          // 404
	CodeMethodNotAllowed Code = "method_not_allowed" // 405
	CodeBusy             Code = "busy"               // 409: see Holders
	CodeDeadlock         Code = "deadlock"           // 409: see Cycle
	CodeIDReused         Code = "id_reused"          // 409
	CodeStaleToken       Code = "stale_token"        // 409
	CodeUnsafeChange     Code = "unsafe_change"      // 409: a change of members or leader was refused
	CodeEnded            Code = "ended"              // 410: see Reason
	CodeTooOld           Code = "too_old"            // 410: the history no longer reaches that far back
	CodeTooLarge         Code = "too_large"          // 413
	CodeOverloaded       Code = "overloaded"         // 429: nothing was applied
	CodeUnavailable      Code = "unavailable"        // 503: nothing was applied
	CodeOutcomeUnknown   Code = "outcome_unknown"    // 504: send it again with ID
)

// Reason says why a claim or a session ended.
type Reason string

// The reasons.
const (
	ReasonReleased     Reason = "released"
	ReasonExpired      Reason = "expired"
	ReasonRevoked      Reason = "revoked"
	ReasonMaxHold      Reason = "max_hold"
	ReasonSessionEnded Reason = "session_ended"
	ReasonAbandoned    Reason = "abandoned" // a waiter had no open request for 5 s
	ReasonUnknown      Reason = "unknown"   // the cluster does not know the id
)

// Quota names a quota of an API key.
type Quota string

// The quotas.
const (
	QuotaClaims Quota = "claims"
	QuotaWaits  Quota = "waits"
	QuotaRate   Quota = "rate"
)

// ErrorReply is the body of every reply that is not a success.
type ErrorReply struct {
	Error *Error `json:"error"`
}

// Error is a refusal, or word that the outcome is not known.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Field goes with invalid, where one field is at fault.
	Field string `json:"field,omitempty"`
	// Reason goes with ended.
	Reason Reason `json:"reason,omitempty"`
	// ID goes with outcome_unknown.
	ID string `json:"id,omitempty"`
	// Lock and its first 10 Holders go with busy. A lock with no holder is
	// busy if a conflicting claim waits ahead.
	Lock    string   `json:"lock,omitempty"`
	Holders []Holder `json:"holders,omitzero"`
	// Position goes with the busy that answers a waiter's renewal: its place,
	// from 1, in the queue of Lock.
	Position int `json:"position,omitzero"`
	// Cycle goes with deadlock. Each step waits for the next, the last for the
	// first.
	Cycle []CycleStep `json:"cycle,omitempty"`
	// Quota goes with overloaded, if the caller's key has used up a quota.
	Quota Quota `json:"quota,omitempty"`
}

// CycleStep is one waiting claim of a deadlock. A step on a lock that the
// caller's key may not see is empty.
type CycleStep struct {
	Owner    string `json:"owner,omitempty"`
	Label    string `json:"label,omitempty"`
	WaitsFor string `json:"waits_for,omitempty"`
}

// Error returns the code and the message.
func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }
