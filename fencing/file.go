package fencing

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync"
)

// scrubBytes is how much of the file each commit compares with memory.
const scrubBytes = 64 << 10

// lossRemedy is the advice for fences that cannot be recovered.
const lossRemedy = "Do not restore an older copy, which would pass stale tokens. " +
	"Stop every caller that may still have an old token, or validate tokens with the cluster (picket fence --validate); " +
	"then move the file away and start again"

// diskFile is the part of *os.File that the store uses. Tests replace it to
// simulate power cuts and disk errors.
type diskFile interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Sync() error
	Truncate(size int64) error
}

// fileStore keeps fences in a file, and a copy of that whole file in memory. The
// copy was checked when the file was opened, and is the only source of answers.
// So damage to an open file cannot pass a stale token, and can be repaired.
type fileStore struct {
	path     string
	file     diskFile
	identity fs.FileInfo // of file, to notice when path names another
	// replaced is the format-1 file, if this store migrated it. See migrate.
	replaced *os.File

	committing chan struct{} // has an element while a commit or close uses file
	scrubbed   int           // where the next scrub starts; guarded by committing

	mu      sync.Mutex
	image   *fileImage // changed only with both mu and committing held
	pending *batch
	// failed stops the store. After a failed write or sync, image can have a fence
	// that the disk lacks, and the same token would then pass without a save.
	failed error
}

// batch is the saves that share one commit.
type batch struct {
	fences map[string]fence
	done   chan struct{}
	err    error // set before done is closed
}

func newBatch() *batch { return &batch{fences: map[string]fence{}, done: make(chan struct{})} }

func (s *fileStore) load(lock string) (fence, error) {
	if err := s.usable(); err != nil {
		return fence{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.image.get(lock), s.failed
}

// save returns once the fence is on disk. Saves that arrive during a commit are
// committed together, by whichever of them goes first.
func (s *fileStore) save(lock string, f fence) error {
	s.mu.Lock()
	b := s.pending
	b.fences[lock] = f
	s.mu.Unlock()
	select {
	case <-b.done:
		return b.err
	case s.committing <- struct{}{}:
		defer func() { <-s.committing }()
	}
	s.mu.Lock()
	first := s.pending == b
	if first {
		s.pending = newBatch()
	}
	s.mu.Unlock()
	if first {
		b.err = s.commit(b.fences)
		close(b.done)
	}
	return b.err
}

func (s *fileStore) commit(fences map[string]fence) error {
	if err := s.usable(); err != nil {
		return err
	}
	err := s.scrub(scrubBytes)
	if err == nil {
		err = s.write(fences)
	}
	if err != nil {
		return s.fail(fmt.Errorf("a fence could not be saved in %s; free or repair the disk, then restart: %w", s.path, err))
	}
	return s.usable()
}

// write changes known locks in place, with one sync. New locks take a second.
func (s *fileStore) write(fences map[string]fence) error {
	oldLength := len(s.image.data)
	var changed []int
	s.mu.Lock()
	for lock, f := range fences {
		if offset := s.image.set(lock, f); offset < oldLength {
			changed = append(changed, offset)
		}
	}
	s.mu.Unlock()
	for _, offset := range changed {
		if err := s.writeRange(offset, offset+blockBytes); err != nil {
			return err
		}
	}
	if oldLength == len(s.image.data) {
		return s.file.Sync()
	}
	if err := s.writeRange(oldLength, len(s.image.data)); err != nil {
		return err
	}
	return s.syncWithHeader()
}

// syncWithHeader makes the records durable, and then the header.
//
// Invariant: the length in the header on disk covers only records that have been
// synced, and every record whose save has returned. So a file shorter than that
// length has been cut, and a torn append lies beyond it.
func (s *fileStore) syncWithHeader() error {
	if err := s.file.Sync(); err != nil {
		return err
	}
	if err := s.writeRange(0, blockBytes); err != nil {
		return err
	}
	return s.file.Sync()
}

func (s *fileStore) writeRange(from, to int) error {
	_, err := s.file.WriteAt(s.image.data[from:to], int64(from))
	return err
}

// rewrite makes the whole file equal to the image, and durable.
func (s *fileStore) rewrite() error {
	if err := s.writeRange(blockBytes, len(s.image.data)); err != nil {
		return err
	}
	if err := s.file.Truncate(int64(len(s.image.data))); err != nil {
		return err
	}
	return s.syncWithHeader()
}

// scrub compares the next size bytes of the file, and its last block, with the
// image. If they differ it repairs the file, which the next start would refuse.
func (s *fileStore) scrub(size int) error {
	length := len(s.image.data)
	from, to := s.scrubbed, min(s.scrubbed+size, length)
	s.scrubbed = to % length
	if s.matches(from, to) && s.matches(length-blockBytes, length) {
		return nil
	}
	if err := s.rewrite(); err != nil {
		return fmt.Errorf("repair damage: %w", err)
	}
	slog.Warn("the fence file was damaged, and has been rewritten from memory; check the disk, and that nothing else writes to the file", "file", s.path)
	return nil
}

func (s *fileStore) matches(from, to int) bool {
	stored := make([]byte, to-from)
	n, _ := s.file.ReadAt(stored, int64(from)) // an unreadable range does not match
	return bytes.Equal(stored[:n], s.image.data[from:to])
}

// usable returns an error if the store has failed, or if path no longer names its
// file: the next start would not see what is saved, and another guard could be
// using the path now.
func (s *fileStore) usable() error {
	info, err := os.Stat(s.path)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && !os.SameFile(info, s.identity):
		return s.fail(fmt.Errorf("the fence file %s was removed or replaced while in use. "+
			"If it was only moved, move it back and restart. Otherwise its fences are lost. %s", s.path, lossRemedy))
	case err != nil:
		return fmt.Errorf("check the fence file: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

// fail stops the store, and returns the first error that did so.
func (s *fileStore) fail(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failed == nil {
		s.failed = err
	}
	return s.failed
}

// close scrubs the whole file, since this is the last chance to repair it.
func (s *fileStore) close() error {
	s.committing <- struct{}{}
	defer func() { <-s.committing }()
	if s.file == nil {
		return nil
	}
	err := s.usable()
	if err == nil {
		s.scrubbed = 0
		if err = s.scrub(len(s.image.data)); err != nil {
			err = fmt.Errorf("the fence file %s: %w", s.path, err)
		}
	}
	_ = s.fail(errClosed)
	return errors.Join(err, s.closeFiles())
}

func (s *fileStore) closeFiles() (err error) {
	if s.replaced != nil {
		_ = s.replaced.Close() // never written
	}
	if s.file != nil {
		err = s.file.Close()
	}
	s.file, s.replaced = nil, nil
	return err
}
