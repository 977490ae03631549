//go:build darwin || freebsd

package supervise

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const sharedClock, rawClock = unix.CLOCK_MONOTONIC, unix.CLOCK_MONOTONIC

func executable() (string, error) { return os.Executable() }

func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }

// killSwitch does nothing here, because these kernels lack the calls that it needs.
type killSwitch struct{}

func (*killSwitch) prepare() error   { return nil }
func (*killSwitch) arm(int)          {}
func (*killSwitch) killAll()         {}
func (*killSwitch) setTimer(instant) {}

// groupExists treats EPERM as false, because macOS returns it for a group of zombies.
func groupExists(group int) bool { return syscall.Kill(-group, 0) == nil }

func anyProcessLeft(group int) bool { return groupExists(group) }

func trySubreaper() bool { return false }

func otherGroupDescendants(int) []process { return nil }
