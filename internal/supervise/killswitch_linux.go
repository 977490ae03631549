package supervise

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sharedClock keeps running while the machine is suspended, as a lease does.
const sharedClock = unix.CLOCK_BOOTTIME

// rawClock is not slewed by NTP.
const rawClock = unix.CLOCK_MONOTONIC_RAW

// executable names the running binary, even if an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// processAttributes makes the kernel kill the command if the guard dies between the
// fork and killSwitch.arm.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// killSwitch makes the kernel kill the command's group when the guard cannot.
//
// Only the guard holds the two ends of a pipe. Each end is set (O_ASYNC, F_SETSIG)
// to send SIGKILL to the group on any event. Nothing is ever written, so the only
// event is that the other end closes, which happens when the guard dies. A kernel
// timer kills a guard that is still alive just before the deadline, for example
// because it was stopped.
type killSwitch struct {
	pipes map[int][2]int // by group
	timer int32
}

// maxGroups keeps the pipes from using up the descriptors needed to read /proc.
const maxGroups = 64

// sigevent is the kernel's struct of that name.
type sigevent struct {
	value          uintptr
	signal, notify int32
	_              [64]byte
}

// prepare also makes the guard the parent of the command's orphans, so that it
// can find and reap them.
func (k *killSwitch) prepare() error {
	if err := becomeSubreaper(); err != nil {
		return err
	}
	k.pipes = map[int][2]int{}
	event := sigevent{signal: int32(unix.SIGKILL)} // notify 0 is SIGEV_SIGNAL
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, sharedClock, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&k.timer)))
	if errno != 0 {
		return os.NewSyscallError("timer_create", errno)
	}
	return nil
}

// arm adds a group. It ignores failures, because the command is already running, and
// in a sandbox that lacks these calls the guard and the caller can still kill it.
func (k *killSwitch) arm(group int) {
	for old := range k.pipes {
		if !groupExists(old) {
			k.killGroup(old)
		}
	}
	pipe, armed := k.pipes[group]
	if armed || len(k.pipes) == maxGroups || unix.Pipe2(pipe[:], unix.O_CLOEXEC) != nil {
		return
	}
	k.pipes[group] = pipe
	for _, end := range pipe {
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETOWN, -group)
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETSIG, int(unix.SIGKILL))
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETFL, unix.O_ASYNC)
	}
}

// killAll kills every armed group now.
func (k *killSwitch) killAll() {
	for group := range k.pipes {
		k.killGroup(group)
	}
}

// killGroup kills one group. The pipe is tied to the group itself, so it cannot hit
// a later one of the same number.
func (k *killSwitch) killGroup(group int) {
	for _, end := range k.pipes[group] {
		unix.Close(end)
	}
	delete(k.pipes, group)
}

// setTimer stops the timer if at is zero. It cannot fail.
func (k *killSwitch) setTimer(at instant) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(at))}
	_, _, _ = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(k.timer), unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}
