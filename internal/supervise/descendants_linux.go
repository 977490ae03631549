package supervise

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// anyProcessLeft reports whether the group, or a descendant in another group, is alive.
func anyProcessLeft(group int) bool {
	// A process that adopts every orphan has no descendants if it has no children.
	return hasChildren() && (groupExists(group) || len(otherGroupDescendants(group)) > 0)
}

// groupExists also counts processes that this one is not permitted to signal.
func groupExists(group int) bool { return !errors.Is(syscall.Kill(-group, 0), syscall.ESRCH) }

func hasChildren() bool {
	var info unix.Siginfo
	return !errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
}

func becomeSubreaper() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// trySubreaper makes the caller adopt the guard's descendants if the guard dies. It
// declines if the caller already has children, inherited through a shell's exec,
// because those would be mistaken for the command's.
func trySubreaper() bool { return !hasChildren() && becomeSubreaper() == nil }

// otherGroupDescendants lists this process's living descendants that are in its
// session but not in group. timeout(1), a shell with job control and a nested guard
// all create such groups, and must be stopped with the command. A daemon starts its
// own session, and is left alone.
func otherGroupDescendants(group int) []process {
	children := sessionByParent()
	var found []process
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		if p.group != group && p.state != 'Z' {
			found = append(found, p)
		}
		queue = append(queue, children[p.pid]...)
		delete(children, p.pid) // a pid reused during the scan could make a cycle
	}
	return found
}

func sessionByParent() map[int][]process {
	ownSession := SessionID()
	entries, _ := os.ReadDir("/proc") // the guard was started through it
	children := map[int][]process{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if session, err := unix.Getsid(pid); err != nil || session != ownSession {
			continue
		}
		if p, ok := readProcess(pid); ok {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	return children
}

func readProcess(pid int) (process, bool) {
	p := process{pid: pid}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return p, false
	}
	// The fields follow the program's name, which may itself hold a ")".
	fields := string(stat[bytes.LastIndexByte(stat, ')')+1:])
	_, err = fmt.Sscanf(fields, " %c %d %d", &p.state, &p.parent, &p.group)
	return p, err == nil
}
