// Package durable writes files so that they survive a power cut.
package durable

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// WriteFile replaces the file at path with data, atomically. Only one process
// at a time may write to that path.
func WriteFile(path string, data []byte) error {
	temp, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return Replace(path, temp, func() error {
		_, err := temp.Write(data)
		return err
	})
}

// Replace calls write to fill temp, a file in the same folder as path. It then
// syncs and closes temp, and renames it to path. If a step before the rename
// fails, Replace removes temp and leaves path as it was.
func Replace(path string, temp *os.File, write func() error) error {
	err := write()
	if err == nil {
		err = temp.Sync()
	}
	if err = errors.Join(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir makes the creation, renaming and removal of a folder's files durable.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a folder
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
