package fencing

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/picketlock/picket/internal/durable"
)

const (
	// flockTimeout is how long to wait for another process to unlock the file.
	flockTimeout = 200 * time.Millisecond
	flockRetry   = 20 * time.Millisecond
)

var errInUse = errors.New("it is in use, and a fence file serves one guard at a time")

func openFile(path string) (*fileStore, error) {
	s := &fileStore{committing: make(chan struct{}, 1), pending: newBatch()}
	err := s.open(path)
	if err == nil {
		return s, nil
	}
	_ = s.closeFiles()
	if errors.Is(err, errDamaged) {
		err = fmt.Errorf("%w. %s", err, lossRemedy)
	}
	return nil, fmt.Errorf("open the fence file %s: %w", path, err)
}

func (s *fileStore) open(path string) (err error) {
	if s.path, err = filepath.Abs(path); err != nil {
		return err
	}
	if err := createIfAbsent(s.path); err != nil {
		return err
	}
	file, data, err := s.lockAndRead()
	if err == nil && !hasFileMagic(data) {
		s.file, s.replaced = nil, file
		if err = migrate(s.path, file, data); err == nil {
			_, data, err = s.lockAndRead()
		}
	}
	if err != nil {
		return err
	}
	if s.image, err = parseFileImage(data); err != nil {
		return err
	}
	// What was just read may be only in the page cache, after a kill, or even
	// marked clean there, after a failed sync. So write it all again.
	if err := s.rewrite(); err != nil {
		return err
	}
	return durable.SyncDir(filepath.Dir(s.path))
}

func (s *fileStore) lockAndRead() (*os.File, []byte, error) {
	file, err := openLocked(s.path, os.O_RDWR)
	if err != nil {
		return nil, nil, err
	}
	s.file = file
	if s.identity, err = file.Stat(); err != nil {
		return nil, nil, err
	}
	if now, err := os.Stat(s.path); err != nil || !os.SameFile(now, s.identity) {
		return nil, nil, errInUse // another guard migrated it while this one waited
	}
	if !s.identity.Mode().IsRegular() {
		return nil, nil, errors.New("it is not a regular file")
	}
	data := make([]byte, s.identity.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, nil, damaged("%v", err)
	}
	return file, data, nil
}

// createIfAbsent makes a fence file with no fences.
//
// Invariant: a fence file appears whole, by a rename. So an empty file is never
// a new one, and is refused as damaged.
func createIfAbsent(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if target, err := os.Readlink(path); err == nil {
		if !filepath.IsAbs(target) {
			dir, _ := filepath.Split(path)
			target = dir + target // Join would drop a .. that follows a linked folder
		}
		return createIfAbsent(target)
	}
	// Without the lock, a second creator could rename its file over the first's.
	lock, err := openLocked(path+".lock", os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	if _, err = os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		err = durable.WriteFile(path, newFileImage().data)
	}
	if err = errors.Join(err, lock.Close()); err == nil {
		_ = os.Remove(lock.Name()) // no longer needed, now that path exists
	}
	return err
}

// openLocked opens a file, and locks it until it is closed. The lock is the one
// that bbolt takes, so it also excludes a program that uses format 1.
func openLocked(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	for waited := time.Duration(0); ; waited += flockRetry {
		if err = tryFlock(file); err == nil {
			return file, nil
		}
		if !errors.Is(err, errInUse) || waited >= flockTimeout {
			_ = file.Close()
			return nil, err
		}
		time.Sleep(flockRetry)
	}
}
