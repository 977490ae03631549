package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/picketlock/picket/api"
)

// The kinds of failure, for use with [errors.Is].
var (
	// ErrBusy means that the lock was not granted. The [api.Error] lists its
	// holders.
	ErrBusy = errors.New("the lock is busy")
	// ErrDeadlock means that an [Owner]'s wait could never end. The
	// [api.Error] has the cycle.
	ErrDeadlock = errors.New("the wait would deadlock")
	// ErrLost means that a lock ended before its holder let go, so work under
	// it may have been unprotected. The [api.Error] has the reason.
	ErrLost = errors.New("the lock was lost")
	// ErrStaleToken means that the token does not hold the lock.
	ErrStaleToken = errors.New("the token is stale")
	// ErrUnavailable means that no quorum answered in time, that the cluster
	// stayed overloaded, or that the endpoints could not be trusted. The
	// [api.Error]'s code is outcome_unknown if the call may have taken effect.
	ErrUnavailable = errors.New("the cluster is unavailable")
	// ErrDenied means that the API key is missing, wrong or not allowed this.
	ErrDenied = errors.New("access is denied")
	// ErrInvalid means that an argument breaks a rule. Nothing changed.
	ErrInvalid = errors.New("the request is invalid")
	// ErrTooOld means that the history no longer reaches back to a revision.
	ErrTooOld = errors.New("the revision is too old")
	// ErrUnlocked is the cause that ends a lock's context at [Lock.Unlock].
	ErrUnlocked = errors.New("the lock was unlocked")
	// ErrClosed means that [Client.Close] was called.
	ErrClosed = errors.New("the client is closed")
)

var kinds = map[api.Code]error{
	api.CodeBusy:            ErrBusy,
	api.CodeDeadlock:        ErrDeadlock,
	api.CodeEnded:           ErrLost,
	api.CodeStaleToken:      ErrStaleToken,
	api.CodeUnavailable:     ErrUnavailable,
	api.CodeOutcomeUnknown:  ErrUnavailable,
	api.CodeOverloaded:      ErrUnavailable,
	api.CodeUnauthenticated: ErrDenied,
	api.CodeForbidden:       ErrDenied,
	api.CodeInvalid:         ErrInvalid,
	api.CodeTooLarge:        ErrInvalid,
	api.CodeIDReused:        ErrInvalid,
	api.CodeUnsafeChange:    ErrInvalid,
	api.CodeTooOld:          ErrTooOld,
}

// failure joins an api.Error to its kind, and to whatever led to it.
type failure struct {
	detail *api.Error
	causes []error
}

func (f *failure) Error() string        { return f.detail.Message }
func (f *failure) Is(target error) bool { return target == kinds[f.detail.Code] }
func (f *failure) Unwrap() []error      { return append([]error{f.detail}, f.causes...) }

func refused(detail *api.Error) error { return &failure{detail: detail} }

func invalid(field, rule string, args ...any) error {
	return refused(&api.Error{Code: api.CodeInvalid, Field: field, Message: field + " " + fmt.Sprintf(rule, args...)})
}

func lost(reason api.Reason, why string) error {
	return refused(&api.Error{Code: api.CodeEnded, Reason: reason, Message: "the lock was lost: " + why})
}

func denied(refusal *api.Error) bool {
	return refusal.Code == api.CodeUnauthenticated || refusal.Code == api.CodeForbidden
}

// unknownThenDenied is the error for a write whose retry was denied. A denial
// says nothing of an earlier attempt, so it matches ErrUnavailable too.
func unknownThenDenied(refusal *api.Error) error {
	return &failure{
		detail: &api.Error{Code: api.CodeOutcomeUnknown, Message: "an attempt may have taken effect, and the retry was denied: " + refusal.Message},
		causes: []error{refused(refusal)},
	}
}

// joinErrors is errors.Join, with a message of one line.
func joinErrors(errs []error) (joined error) {
	for _, err := range errs {
		if joined == nil {
			joined = err
		} else if err != nil {
			joined = fmt.Errorf("%w; %w", joined, err)
		}
	}
	return joined
}

// heldBy gives a busy refusal, which must have holders, a message that names them.
func heldBy(busy api.Error) *api.Error {
	first := busy.Holders[0]
	busy.Message = fmt.Sprintf("%s is held by %s", busy.Lock, cmp.Or(first.Label, fmt.Sprint("token ", first.Token)))
	if len(busy.Holders) > 1 {
		busy.Message += " and others"
	}
	return &busy
}

// detailOf returns err's api.Error, or an empty one.
func detailOf(err error) *api.Error {
	if detail, ok := errors.AsType[*api.Error](err); ok {
		return detail
	}
	return &api.Error{}
}

// contextError matches both ctx.Err() and the cause, if there is another.
func contextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
