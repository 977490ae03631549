//go:build linux || darwin || freebsd

package supervise

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// terminal makes the caller and the command, which are two process groups, look
// like one job to the shell.
//
// Only one group can be in the foreground. If standard input and output are both the
// terminal, the command starts in the foreground. Otherwise the caller may be part of
// a pipeline whose pager needs the terminal. The command then gets it only when it
// tries to use it, which the kernel reports by stopping the command.
type terminal struct {
	fd int // -1 with no controlling terminal, which fails every ioctl
	// signals are forwarded to the command. None arrives without a terminal.
	signals        chan os.Signal
	commandNeedsIt bool // the command gets the terminal whenever the job is in the foreground
	commandHasIt   bool
	// stop is the signal that suspends the job. Once Go has caught SIGTSTP, that
	// can no longer stop this process.
	stop syscall.Signal
}

func openTerminal() *terminal {
	t := &terminal{fd: openControllingTerminal(), signals: make(chan os.Signal, 16), stop: syscall.SIGTSTP}
	if t.fd < 0 {
		return t
	}
	// Taking the terminal back raises SIGTTOU. The guard has been started, so
	// the command does not inherit this.
	signal.Ignore(syscall.SIGTTOU)
	signal.Notify(t.signals, syscall.SIGCONT, syscall.SIGWINCH)
	t.commandNeedsIt = foreground(syscall.Stdin) > 0 && foreground(syscall.Stdout) > 0
	if !t.commandNeedsIt {
		signal.Notify(t.signals, syscall.SIGTSTP)
		t.stop = syscall.SIGTTIN
	}
	return t
}

func openControllingTerminal() int {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return -1
	}
	return fd
}

func (t *terminal) close() {
	signal.Stop(t.signals)
	if t.fd >= 0 {
		unix.Close(t.fd)
	}
}

// foreground returns the group that has the terminal, or -1 if fd is not this
// process's controlling terminal.
func foreground(fd int) int {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	if err != nil {
		return -1
	}
	return int(int32(group))
}

func setForeground(fd, group int) bool {
	return unix.IoctlSetPointerInt(fd, unix.TIOCSPGRP, group) == nil
}

func (t *terminal) inForeground() bool { return foreground(t.fd) == syscall.Getpgrp() }

// startInForeground reports whether the command is to start in the foreground.
func (t *terminal) startInForeground() bool {
	t.commandHasIt = t.commandNeedsIt && t.inForeground()
	return t.commandHasIt
}

// resume gives the terminal back to the command after the shell's fg.
func (t *terminal) resume(group int) {
	if t.commandNeedsIt && group != 0 && t.inForeground() {
		t.commandHasIt = setForeground(t.fd, group)
	}
}

// reclaim takes the terminal back, and reports whether the command had it. It does
// not take the terminal from another living group, such as the shell's.
func (t *terminal) reclaim(group int) bool {
	if !t.commandHasIt {
		return false
	}
	t.commandHasIt = false
	holder := foreground(t.fd)
	if holder != group && (holder <= 1 || !errors.Is(syscall.Kill(-holder, 0), syscall.ESRCH)) {
		return false
	}
	return setForeground(t.fd, syscall.Getpgrp())
}

// commandStopped gives the command the terminal if it asked for that and the
// job has it. Otherwise it suspends the job, so that the shell prompts again.
func (t *terminal) commandStopped(group int, by syscall.Signal) {
	asked := by == syscall.SIGTTIN || by == syscall.SIGTTOU
	t.commandNeedsIt = t.commandNeedsIt || asked
	switch holder := foreground(t.fd); {
	case t.fd < 0 || by == syscall.SIGSTOP && holder != group:
		// Whoever stopped it will continue it.
	case asked && (t.inForeground() || holder == group):
		t.continueCommand()
	default:
		t.reclaim(group)
		_ = syscall.Kill(0, t.stop) // a process may always signal itself
		// With no shell to continue the job, the kernel drops that signal.
		time.AfterFunc(250*time.Millisecond, t.continueCommand)
	}
}

func (t *terminal) continueCommand() {
	select {
	case t.signals <- syscall.SIGCONT:
	default:
	}
}

// underShell reports whether this process is in the foreground of a session
// that another process leads.
func (t *terminal) underShell() bool {
	return SessionID() != os.Getpid() && t.inForeground()
}

// RaiseInterrupt is Result.RaiseInterrupt for a SIGINT that came with no command
// running.
func RaiseInterrupt() {
	t := terminal{fd: openControllingTerminal()}
	defer t.close()
	if t.underShell() {
		raiseInterrupt(false)
	}
}

// raiseInterrupt ends this process with SIGINT. If the terminal sent SIGINT only to
// the command's group, wholeGroup also sends it to this process's group, which may
// include a calling script.
func raiseInterrupt(wholeGroup bool) {
	target := os.Getpid()
	if wholeGroup {
		target = 0
	}
	signal.Reset(syscall.SIGINT)
	if syscall.Kill(target, syscall.SIGINT) == nil {
		time.Sleep(time.Second) // another thread may be the one to take it
	}
}
