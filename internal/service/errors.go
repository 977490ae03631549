package service

import (
	"fmt"

	"github.com/picketlock/picket/api"
)

// Refusal returns an error with a formatted message.
func Refusal(code api.Code, format string, args ...any) *api.Error {
	return &api.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid says that a field breaks a rule, which is worded to follow its name.
func Invalid(field, rule string) *api.Error {
	return &api.Error{Code: api.CodeInvalid, Field: field, Message: field + " " + rule}
}

// Forbidden refuses a call that the caller may not make.
func Forbidden(format string, args ...any) *api.Error {
	return Refusal(api.CodeForbidden, format, args...)
}

// Overloaded refuses a call for lack of capacity.
func Overloaded(why string) *api.Error {
	return Refusal(api.CodeOverloaded, "%s; nothing was done, so try again shortly", why)
}

func unavailable() *api.Error {
	return Refusal(api.CodeUnavailable, "this node cannot reach a leader with a quorum, or is stopping; nothing was done, so try another node, or later")
}

// outcomeUnknown replaces the refusal of a retry, if an earlier attempt may have applied.
func outcomeUnknown(id string, last *api.Error) *api.Error {
	return &api.Error{Code: api.CodeOutcomeUnknown, ID: id, Message: "the leader was lost, or this node is stopping, and the request may have taken effect; " +
		"send it again, to any node, with this id" + retryRefused(last)}
}

// retryRefused names a cause that will still be there when the caller retries.
func retryRefused(last *api.Error) string {
	if last == nil || last.Code == api.CodeUnavailable || last.Code == api.CodeOverloaded {
		return ""
	}
	return ". This node's own retry got " + last.Error()
}
