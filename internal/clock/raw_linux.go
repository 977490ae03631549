package clock

import (
	"syscall"
	"time"
	"unsafe"
)

const clockMonotonicRaw = 4

// Raw reads CLOCK_MONOTONIC_RAW, and reports whether this system has it.
//
// NTP corrects the time by changing the rate of CLOCK_MONOTONIC and
// CLOCK_BOOTTIME, chrony by up to 8.3%. The raw clock keeps the hardware's own
// rate. It stops during a suspend, and only differences between readings have a
// meaning. Each reading is a system call, and testing/synctest does not fake it.
func Raw() (time.Duration, bool) {
	var t syscall.Timespec
	_, _, errno := syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockMonotonicRaw, uintptr(unsafe.Pointer(&t)), 0)
	return time.Duration(t.Nano()), errno == 0
}
