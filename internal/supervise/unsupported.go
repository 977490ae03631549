//go:build !linux && !darwin && !freebsd

package supervise

import (
	"context"
	"errors"
	"os"
	"runtime"
	"syscall"
)

var (
	errUnsupported = errors.New("run cannot end a command before its lease on " + runtime.GOOS +
		": use acquire, renew and release, or the Go client")

	fatalSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}
)

// Guard returns at once: this system has no guard.
func Guard() {}

// SessionID returns 0: this system has no sessions.
func SessionID() int { return 0 }

// RaiseInterrupt returns at once.
func RaiseInterrupt() {}

func run(context.Context, Command) (Result, error) { return Result{}, errUnsupported }
