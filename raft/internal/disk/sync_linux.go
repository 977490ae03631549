package disk

import (
	"io/fs"
	"syscall"
)

// Sync uses fdatasync, which leaves out the file's times. After a write over
// allocated blocks it therefore needs no commit of the file system's journal.
// Other systems use os.File's Sync, which is F_FULLFSYNC on macOS.
func (f osFile) Sync() error {
	for {
		switch err := syscall.Fdatasync(int(f.Fd())); err {
		case nil:
			return nil
		case syscall.EINTR:
		default:
			return &fs.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}
