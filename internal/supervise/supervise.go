// Package supervise runs a command that must not outlive a lease.
//
// Three processes take part:
//
//	the caller     renews the lease, and sends each new deadline to the guard
//	└ the guard    runs in its own process group, and only enforces the deadline
//	  └ command    runs in a third process group, with everything that it starts
//
// The guard kills the command's group before the last deadline that it received.
// The command therefore stops in time even if the caller is killed, stopped or
// partitioned from the cluster. If the guard dies, the caller kills the group. On
// Linux the kernel kills it too (see killSwitch), even if the caller and the guard
// are both killed or stopped.
//
// The guard is this same program, so main must begin by calling Guard.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"time"
)

// The reasons for which Run stops a command, besides the cause of its context.
var (
	ErrDeadline  = errors.New("its lease was about to end")
	ErrGuardDied = errors.New("the guard process was killed")
)

// Lease says when a command must be stopped.
type Lease struct {
	Deadline time.Time
	// SIGKILL comes Margin before the deadline, and SIGTERM Grace before that.
	Grace, Margin time.Duration
}

// Command is a program and the lease that it runs under. It inherits this
// process's open files, working directory and terminal.
type Command struct {
	// Path is the result of Find, and Args begins with the program's name.
	Path string
	Args []string
	Env  []string

	// Lease is the lease at the start, and Updates delivers each change. A change is
	// normally a renewal, but a slewed clock can also move the deadline earlier.
	Lease
	Updates <-chan Lease

	// Signals, from Notify, are passed on to the command's process group.
	Signals <-chan os.Signal
}

// Result says how a command ended.
type Result struct {
	// Code is the exit code, or 128 plus the number of the fatal signal.
	Code int
	// StopReason is why the command was stopped or never started. It is nil if the
	// command exited by itself, or because of a forwarded signal.
	StopReason error
	// Survived means that a process was still alive after SIGKILL and the deadline.
	Survived bool

	// interrupt, if set, re-raises the SIGINT of a Ctrl-C.
	interrupt func()
}

// RaiseInterrupt ends this process by SIGINT if Ctrl-C ended the command, and
// otherwise returns. A shell goes on with its loop or script after a program
// that merely exits with 130.
func (r Result) RaiseInterrupt() {
	if r.interrupt != nil {
		r.interrupt()
	}
}

// Run starts the command, and returns when every process in its group is dead.
// When ctx is cancelled, the group gets SIGTERM, and then SIGKILL after c.Grace or
// before the deadline, whichever comes first. Processes that the command leaves
// behind when it exits are stopped in the same way.
//
// An error means that the command did not start. Run changes how this process
// handles job-control signals, and must not run concurrently with another fork.
func Run(ctx context.Context, c Command) (Result, error) { return run(ctx, c) }

// Notify catches the signals that would end this process, until it exits. A signal
// that the process was started to ignore, as by nohup or trap, stays ignored, both
// here and in the command. Without cgo, that holds only for some: see restoreIgnored.
func Notify() <-chan os.Signal {
	restoreIgnored()
	signals := make(chan os.Signal, 16)
	for _, s := range fatalSignals {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals
}

// StartError says that a program cannot be run.
type StartError struct {
	Message string
	// Code is what a shell would exit with: 127 if the program is missing,
	// otherwise 126.
	Code int
}

func (e *StartError) Error() string { return e.Message }

// Find looks for a program as a shell would. It fails where Run cannot work.
func Find(name string) (string, error) {
	if errUnsupported != nil {
		return "", errUnsupported
	}
	path, err := exec.LookPath(name)
	switch {
	case err == nil || errors.Is(err, exec.ErrDot): // the user put "." in PATH
		return path, nil
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return "", &StartError{fmt.Sprintf("%s: command not found", name), 127}
	default:
		return "", &StartError{fmt.Sprintf("cannot run %s: %v", name, errors.Unwrap(err)), 126}
	}
}
