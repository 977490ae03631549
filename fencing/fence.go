package fencing

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/picketlock/picket/api"
)

var (
	// ErrStale says that a later holder has used the resource. The work did
	// not run, and trying again with the same token cannot succeed.
	ErrStale = errors.New("stale fencing token")
	// ErrInvalid says that no cluster could have issued the token or the lock's
	// name. The work did not run, and the fence is as it was.
	ErrInvalid = errors.New("invalid token or lock name")
)

// ParseToken reads a token in decimal, as it comes in a header or in
// PICKET_TOKEN. It ignores white space and a byte-order mark around the digits.
// Its error wraps [ErrInvalid].
func ParseToken(text string) (uint64, error) {
	digits := strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
	token, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || token < 1 || token > api.MaxToken {
		return 0, fmt.Errorf("%w: a token is a whole number from 1 to %d, not %.40q", ErrInvalid, uint64(api.MaxToken), text)
	}
	return token, nil
}

// access is one holder's read or write of one resource.
type access struct {
	lock  string
	token uint64
	write bool
}

// validate applies the cluster's own rules for names and tokens. Without it, a
// token above api.MaxToken would raise the fence past every real token for ever.
func (a access) validate() error {
	call := api.Call{Validate: &api.ValidateRequest{Lock: a.lock, Token: a.token}}
	if refusal := call.Check(); refusal != nil {
		return fmt.Errorf("%w: %s", ErrInvalid, refusal.Message)
	}
	return nil
}

// fence is what a resource stores for one lock: the highest token that has read
// or written, and the highest that has written. The zero fence passes every token.
//
// Invariant: neither number ever decreases, and written <= seen.
type fence struct {
	seen, written uint64
}

// advance returns the fence as it stands after the access, or ErrStale.
func (f fence) advance(a access) (fence, error) {
	switch {
	case a.write && a.token < f.seen:
		return f, fmt.Errorf("%w: %d may not write under %q, which has seen %d; take the lock again", ErrStale, a.token, a.lock, f.seen)
	case a.write:
		return fence{seen: a.token, written: a.token}, nil
	case a.token < f.written:
		return f, fmt.Errorf("%w: %d may not read under %q, where %d has written; take the lock again", ErrStale, a.token, a.lock, f.written)
	default:
		return fence{seen: max(f.seen, a.token), written: f.written}, nil
	}
}
