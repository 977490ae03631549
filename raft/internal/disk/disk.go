// Package disk is what the storage packages know of a file system.
//
// FS is small so that a test can put a simulated disk behind it, and cut the
// power at any call. Code that is written against it may assume only this:
//
//   - A write is durable once its file is synced. Until then each of its
//     sectors may land or not, in any order, but no sector lands in part.
//   - Creating, renaming or removing a file is durable once its folder is
//     synced. Until then each such change may land or not, in any order.
//
// The package also builds the error for damaged data (Damaged), and adds
// checksums to JSON files (Seal).
package disk

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/picketlock/picket/internal/durable"
)

// SectorSize is the largest write that a power cut is assumed not to tear.
const SectorSize = 512

// FS is a file system.
type FS interface {
	// Create makes a file, or empties one that exists.
	Create(path string) (File, error)
	// Open opens a file that exists, with os.O_RDONLY or os.O_RDWR.
	Open(path string, flag int) (File, error)
	Mkdir(path string) error
	// ReadDir returns the sorted names in a folder.
	ReadDir(path string) ([]string, error)
	// Rename moves a file or a folder, within its parent folder.
	Rename(from, to string) error
	RemoveAll(path string) error
	SyncDir(path string) error
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Sync makes the file's content and size durable.
	Sync() error
}

// OS is the operating system's file system.
type OS struct{}

func (OS) Create(path string) (File, error) {
	return OS{}.Open(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
}

func (OS) Open(path string, flag int) (File, error) {
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (OS) ReadDir(path string) ([]string, error) {
	entries, err := os.ReadDir(path)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (OS) Mkdir(path string) error      { return os.Mkdir(path, 0o700) }
func (OS) Rename(from, to string) error { return os.Rename(from, to) }
func (OS) RemoveAll(path string) error  { return os.RemoveAll(path) }
func (OS) SyncDir(path string) error    { return durable.SyncDir(path) }

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// ReadFile returns a file's content.
func ReadFile(fsys FS, path string) ([]byte, error) {
	file, err := fsys.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, 0, size))
}

// ReplaceFile gives a file new content, atomically and durably.
func ReplaceFile(fsys FS, path string, data []byte) error {
	temp, err := fsys.Create(path + ".new")
	if err != nil {
		return err
	}
	if _, err = temp.WriteAt(data, 0); err == nil {
		err = temp.Sync()
	}
	if err := errors.Join(err, temp.Close()); err != nil {
		return err
	}
	if err := fsys.Rename(path+".new", path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// MakeDir makes a folder and its missing parents, durably.
func MakeDir(fsys FS, path string) error {
	parent := filepath.Dir(filepath.Clean(path))
	err := fsys.Mkdir(path)
	if errors.Is(err, os.ErrNotExist) && parent != path {
		if err = MakeDir(fsys, parent); err == nil {
			err = fsys.Mkdir(path)
		}
	}
	if errors.Is(err, os.ErrExist) {
		// A process may have made it, and crashed before the sync below. But the
		// parent may also be read-only or another user's, which is no fault.
		_ = fsys.SyncDir(parent)
		return nil
	}
	if err != nil {
		return err
	}
	return fsys.SyncDir(parent)
}
