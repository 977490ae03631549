package api

import (
	"bytes"
	"encoding/json"
)

// Batch is the body of POST /v1/batch. Its calls are independent, and may take
// effect in any order. The reply is one Answer a line, each sent as soon as it
// is ready.
type Batch struct {
	Calls []Call `json:"calls"`
}

// Call is one call of a batch. Exactly one field is set.
type Call struct {
	Acquire      *AcquireRequest  `json:"acquire,omitzero"`
	Release      *IDRequest       `json:"release,omitzero"`
	Renew        *IDRequest       `json:"renew,omitzero"`
	Validate     *ValidateRequest `json:"validate,omitzero"`
	Revoke       *RevokeRequest   `json:"revoke,omitzero"`
	OpenSession  *SessionRequest  `json:"open_session,omitzero"`
	RenewSession *IDRequest       `json:"renew_session,omitzero"`
	CloseSession *IDRequest       `json:"close_session,omitzero"`
	Session      *IDRequest       `json:"session,omitzero"`
	Sessions     *SessionsRequest `json:"sessions,omitzero"`
	Lock         *LockRequest     `json:"lock,omitzero"`
	Locks        *LocksRequest    `json:"locks,omitzero"`
	Events       *EventsRequest   `json:"events,omitzero"`
	Claim        *IDRequest       `json:"claim,omitzero"`
	// Change is a renewal that also sets the claim's TTL or value. In JSON it is
	// "renew", as Renew is, and Answer.Renew answers it.
	Change *RenewRequest `json:"-"`
	Top    *TopRequest   `json:"top,omitzero"`
}

// plainCall is Call without its JSON methods.
type plainCall Call

// renewCall is the JSON form of a Call. Its Renew hides that of plainCall.
type renewCall struct {
	plainCall
	Renew *RenewRequest `json:"renew,omitzero"`
}

// MarshalJSON writes Change as "renew".
func (c Call) MarshalJSON() ([]byte, error) {
	var wire any = (*plainCall)(&c)
	if c.Change != nil {
		wire = renewCall{plainCall(c), c.Change}
	}
	// Whether to escape HTML is for the caller's encoder to decide.
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(wire)
	return text.Bytes(), err
}

// UnmarshalJSON reads "renew" into Renew if it has only an id, and otherwise
// into Change.
func (c *Call) UnmarshalJSON(data []byte) error {
	wire := renewCall{plainCall: plainCall(*c)}
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	*c = Call(wire.plainCall)
	switch r := wire.Renew; {
	case r == nil:
	case *r == RenewRequest{ID: r.ID}:
		c.Renew = &IDRequest{ID: r.ID}
	default:
		c.Change = r
	}
	return nil
}

// Answer is the outcome of the batch's call at Index. Either Error is set, or
// the field that has the call's name.
type Answer struct {
	Index        int             `json:"index"`
	Error        *Error          `json:"error,omitzero"`
	Acquire      *Grant          `json:"acquire,omitzero"`
	Release      *Released       `json:"release,omitzero"`
	Renew        *Renewal        `json:"renew,omitzero"`
	Validate     *Validity       `json:"validate,omitzero"`
	Revoke       *Revoked        `json:"revoke,omitzero"`
	OpenSession  *Session        `json:"open_session,omitzero"`
	RenewSession *SessionRenewal `json:"renew_session,omitzero"`
	CloseSession *Released       `json:"close_session,omitzero"`
	Session      *SessionView    `json:"session,omitzero"`
	Sessions     *SessionPage    `json:"sessions,omitzero"`
	Lock         *LockView       `json:"lock,omitzero"`
	Locks        *LockPage       `json:"locks,omitzero"`
	Events       *EventPage      `json:"events,omitzero"`
	Claim        *ClaimView      `json:"claim,omitzero"`
	Top          *Top            `json:"top,omitzero"`
}
