package main

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/supervise"
)

// The exit codes, most of them from sysexits.h.
const (
	exitFailure     = 1
	exitUsage       = 64
	exitUnavailable = 69 // no quorum within reach
	exitBusy        = 75
	exitLost        = 76 // the lock was lost, or the token is stale
	exitDenied      = 77
)

// usageError is a mistake in the command line or its variables.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// asUsage marks err, which may be nil, as a usage error.
func asUsage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

// exitStatus ends the program with that code and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// signalled ends the program as that signal would have, had it not been caught.
type signalled syscall.Signal

func (s signalled) Error() string { return syscall.Signal(s).String() }

// codedError is an error with an exit code of its own.
type codedError struct {
	error
	code int
}

func (e codedError) Unwrap() error { return e.error }

// report prints a command's error, as one line, and returns the exit code.
func report(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if s, ok := errors.AsType[signalled](err); ok {
		if syscall.Signal(s) == syscall.SIGINT {
			supervise.RaiseInterrupt()
		}
		return 128 + int(s)
	}
	refusal, refused := errors.AsType[*api.Error](err)
	if refused && wantsJSON(cmd) {
		if cmd.Annotations[jsonToStderrAnnotation] != "" {
			_ = printJSON(cmd.ErrOrStderr(), api.ErrorReply{Error: refusal})
			return exitCode(err)
		}
		_ = printJSON(cmd.OutOrStdout(), api.ErrorReply{Error: refusal})
	}
	message := safeText(err.Error())
	if refused && err.Error() == refusal.Error() {
		message = safeText(refusal.Message) // the exit code already conveys the error code
	}
	if errors.As(err, new(usageError)) {
		message += fmt.Sprintf(" (see %s --help)", cmd.CommandPath())
	}
	cmd.PrintErrln("picket:", message)
	return exitCode(err)
}

// jsonToStderrAnnotation marks a command whose standard output belongs to a child
// process, so that its own JSON goes to standard error.
const jsonToStderrAnnotation = "picket-stdout-taken"

func wantsJSON(cmd *cobra.Command) bool {
	wanted, _ := cmd.Flags().GetBool("json") // false for a command with no such flag
	return wanted
}

func exitCode(err error) int {
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		return exitFailure
	}
	switch refusal.Code {
	case api.CodeInvalid, api.CodeTooLarge, api.CodeIDReused:
		return exitUsage
	case api.CodeUnavailable, api.CodeOutcomeUnknown, api.CodeOverloaded:
		return exitUnavailable
	case api.CodeBusy, api.CodeDeadlock:
		return exitBusy
	case api.CodeEnded, api.CodeStaleToken:
		return exitLost
	case api.CodeUnauthenticated, api.CodeForbidden:
		return exitDenied
	default:
		return exitFailure
	}
}
