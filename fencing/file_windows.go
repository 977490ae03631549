package fencing

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/windows"
)

// tryFlock locks one byte at the highest offset, as bbolt does.
func tryFlock(file *os.File) error {
	at := &windows.Overlapped{Offset: math.MaxUint32, OffsetHigh: math.MaxUint32}
	err := windows.LockFileEx(windows.Handle(file.Fd()), windows.LOCKFILE_EXCLUSIVE_LOCK|windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, at)
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return errInUse
	}
	return err
}

// copyAccess does nothing: on Windows a new file inherits its folder's rights.
func copyAccess(*os.File, os.FileInfo) {}
