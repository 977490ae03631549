//go:build unix

package keys

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// copyAccess keeps the file readable by the node's user after root edits it.
func copyAccess(draft *os.File, old fs.FileInfo) error {
	owner := old.Sys().(*syscall.Stat_t)
	return errors.Join(draft.Chown(int(owner.Uid), int(owner.Gid)), draft.Chmod(old.Mode().Perm()))
}
