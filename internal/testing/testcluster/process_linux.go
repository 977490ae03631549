package testcluster

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// dieWithParent covers a test that times out or is killed, and so runs no cleanup.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// awaitStop returns once all of a child's threads have stopped, which can be
// well after SIGSTOP was sent, or once the child is gone.
func awaitStop(pid int) {
	var info unix.Siginfo
	for {
		err := unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
