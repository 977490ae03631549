//go:build linux || darwin || freebsd

package supervise

import (
	"context"
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var (
	errUnsupported error

	fatalSignals = []os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM,
	}
)

// SessionID returns this process's Unix session. A daemon starts a new one.
func SessionID() int {
	id, _ := unix.Getsid(0) // cannot fail for oneself
	return id
}

// caller is Run's side of the connection to the guard.
type caller struct {
	Command
	requests    *gob.Encoder
	terminal    *terminal
	group       int  // the command's process group, once it has started
	interrupted bool // this process forwarded a SIGINT
}

func run(ctx context.Context, command Command) (Result, error) {
	isSubreaper := trySubreaper()
	guard, conn, err := startGuard()
	if err != nil {
		return Result{}, fmt.Errorf("start the guard process: %w", err)
	}
	defer conn.Close()
	c := &caller{Command: command, requests: gob.NewEncoder(conn), terminal: openTerminal()}
	defer c.terminal.close()
	reports := receive[report](conn)
	c.launch(ctx, reports)
	done := c.relay(ctx, reports)
	_ = guard.Wait() // the guard's last report, or its absence, gives the outcome
	survived := done != nil && done.Survived
	if done == nil {
		survived = !c.killOrphans(isSubreaper)
	}
	result, err := c.result(ctx, done)
	result.Survived = survived
	return result, err
}

// killOrphans kills the processes left by a dead guard, and reports whether all are gone.
func (c *caller) killOrphans(isSubreaper bool) bool {
	giveUp := max(deadlineAt(c.Deadline).Shared, now()+5*time.Second)
	for ; now() < giveUp; time.Sleep(pollInterval) {
		var found []process
		if isSubreaper {
			for pid := 1; pid > 0; {
				pid, _ = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
			}
			found = otherGroupDescendants(c.group)
		}
		grouped := c.group != 0 && groupExists(c.group)
		if !grouped && len(found) == 0 {
			return true
		}
		if grouped {
			_ = syscall.Kill(-c.group, syscall.SIGKILL)
		}
		for _, p := range found {
			_ = syscall.Kill(p.pid, syscall.SIGKILL)
		}
	}
	return false
}

// startGuard lets the guard inherit its socket under the existing descriptor number.
// The usual number 3 could be a file that the command must inherit.
func startGuard() (*exec.Cmd, *os.File, error) {
	self, err := executable()
	if err != nil {
		return nil, nil, err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	defer syscall.Close(ends[1])
	syscall.CloseOnExec(ends[0])
	conn := os.NewFile(uintptr(ends[0]), "guard")
	guard := &exec.Cmd{
		Path: self, Args: []string{os.Args[0], guardArgument, strconv.Itoa(ends[1])},
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		// A signal that kills or stops the caller's group must not reach the guard.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := guard.Start(); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return guard, conn, nil
}

// send ignores a failure, because relay detects a dead guard when it reads.
func (c *caller) send(req request) { _ = c.requests.Encode(req) }

// launch waits for the guard to be ready. On a busy machine that can take much
// of a lease, and the command should start under the latest deadline.
func (c *caller) launch(ctx context.Context, reports <-chan report) {
	for ready := false; !ready; {
		select {
		case c.Lease = <-c.Updates:
		case <-reports:
			ready = true
		}
	}
	if ctx.Err() == nil {
		c.send(request{Lease: c.forGuard(), Start: &launch{
			Path: c.Path, Args: c.Args, Env: c.Env,
			Foreground: c.terminal.startInForeground(), CallerGroup: syscall.Getpgrp(),
		}})
	} else {
		c.send(request{Stop: true})
	}
}

// relay forwards deadlines and signals to the guard until it exits. It returns nil
// if the guard reported no outcome.
func (c *caller) relay(ctx context.Context, reports <-chan report) (done *outcome) {
	for lost := ctx.Done(); ; {
		select {
		case <-lost:
			lost = nil
			c.send(request{Stop: true})
		case c.Lease = <-c.Updates:
			c.send(request{Lease: c.forGuard()})
		case s := <-c.Signals:
			c.interrupted = c.interrupted || s == syscall.SIGINT
			c.send(request{Signal: s.(syscall.Signal)})
		case s := <-c.terminal.signals:
			if s == syscall.SIGCONT {
				c.terminal.resume(c.group)
			}
			c.send(request{Signal: s.(syscall.Signal)})
		case r, open := <-reports:
			switch {
			case !open:
				return done
			case r.Started != 0:
				c.group = r.Started
			case r.Stopped != 0:
				c.terminal.commandStopped(c.group, r.Stopped)
			default:
				done = r.Done
			}
		}
	}
}

func (c *caller) result(ctx context.Context, done *outcome) (Result, error) {
	commandHasIt := c.terminal.reclaim(c.group)
	switch {
	case done == nil && now() >= deadlineAt(c.Deadline).Shared-c.Margin:
		return Result{Code: 128 + int(syscall.SIGKILL), StopReason: ErrDeadline}, nil
	case done == nil:
		return Result{Code: 128 + int(syscall.SIGKILL), StopReason: ErrGuardDied}, nil
	case done.Failed != nil:
		return Result{}, done.Failed
	}
	result := Result{Code: done.Status.ExitStatus()}
	if done.Status.Signaled() {
		result.Code = 128 + int(done.Status.Signal())
	}
	switch {
	case done.DeadlineReached:
		result.StopReason = ErrDeadline
	case done.StopRequested:
		result.StopReason = context.Cause(ctx)
	case done.Status.Signal() == syscall.SIGINT && (commandHasIt || c.interrupted) && c.terminal.underShell():
		result.interrupt = func() { raiseInterrupt(!c.interrupted) }
	}
	return result, nil
}
