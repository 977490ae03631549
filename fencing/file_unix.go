//go:build !windows

package fencing

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func tryFlock(file *os.File) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errInUse
	}
	return err
}

// copyAccess gives file the owner and permissions of the file that it replaces,
// as far as this process and the file system allow.
func copyAccess(file *os.File, from os.FileInfo) {
	if stat, ok := from.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(int(stat.Uid), int(stat.Gid))
	}
	_ = file.Chmod(from.Mode().Perm())
}
