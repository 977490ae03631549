// Package snapstore keeps a node's latest snapshot, and checks all of it.
//
// The files are those of hashicorp/raft's FileSnapshotStore, which wrote format
// 1: a folder TERM-INDEX-TIME with state.bin and meta.json. That store checks
// state.bin alone, believes meta.json, and skips a snapshot that it cannot
// read. A wrong Index in meta.json makes Raft skip log entries, and so grant
// their locks again.
//
// This store compares meta.json with the folder's name and with the index at
// the start of state.bin. From format 2 on it also seals meta.json with a
// checksum. It never falls back to an older snapshot, since the log no longer
// reaches back to one.
package snapstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/disk"
)

// Store is an hraft.SnapshotStore.
type Store struct {
	fs       disk.FS
	dir      string
	onDamage func(id string, err error)

	latest atomic.Pointer[metadata] // nil if there is no snapshot; changes under mu

	mu       sync.Mutex
	sealed   bool  // meta.json has a checksum
	lastTime int64 // in the newest name
}

var _ hraft.SnapshotStore = (*Store)(nil)

// Open checks the latest snapshot's metadata, and changes nothing. The content
// is checked each time it is read, and damage to it is also told to onDamage.
func Open(fsys disk.FS, dir string, sealed bool, onDamage func(id string, err error)) (*Store, error) {
	s := &Store{fs: fsys, dir: dir, sealed: sealed, onDamage: onDamage}
	entries, err := fsys.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var newest name
	for _, entry := range entries {
		if n, ok := parseName(entry); ok && n.after(newest) {
			newest = n
		}
	}
	if newest == (name{}) {
		return s, nil
	}
	s.lastTime = newest.time
	latest, err := s.readMetadata(newest)
	s.latest.Store(latest)
	return s, err
}

// Recover readies the folder for new snapshots, and removes what a crash left:
// unfinished snapshots, and older ones.
func (s *Store) Recover() error {
	if err := disk.MakeDir(s.fs, s.dir); err != nil {
		return err
	}
	// The latest snapshot may not be durable yet, if only the process crashed.
	if err := s.fs.SyncDir(s.dir); err != nil {
		return err
	}
	return s.removeOthers(true)
}

func (s *Store) removeOthers(unfinishedToo bool) error {
	entries, err := s.fs.ReadDir(s.dir)
	for _, entry := range entries {
		_, finished := parseName(entry)
		if (finished && entry != s.Latest().ID) || (unfinishedToo && strings.HasSuffix(entry, unfinishedSuffix)) {
			err = errors.Join(err, s.fs.RemoveAll(filepath.Join(s.dir, entry)))
		}
	}
	return err
}

// Seal adds a checksum to the metadata of the latest snapshot, and of all later ones.
func (s *Store) Seal() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealed = true
	latest := s.latest.Load()
	if latest == nil {
		return nil
	}
	return s.writeMetadata(filepath.Join(s.dir, latest.ID), latest)
}

// Latest returns the latest snapshot's metadata, or zero if there is none.
func (s *Store) Latest() hraft.SnapshotMeta {
	if latest := s.latest.Load(); latest != nil {
		return latest.SnapshotMeta
	}
	return hraft.SnapshotMeta{}
}

// Index returns the index of the latest snapshot, or 0 if there is none.
func (s *Store) Index() uint64 { return s.Latest().Index }

// List returns the latest snapshot, if there is one.
func (s *Store) List() ([]*hraft.SnapshotMeta, error) {
	if latest := s.Latest(); latest.ID != "" {
		return []*hraft.SnapshotMeta{&latest}, nil
	}
	return nil, nil
}

// Open checks a snapshot's content before it returns any, so that a damaged
// one is neither restored nor sent to a follower.
func (s *Store) Open(id string) (*hraft.SnapshotMeta, io.ReadCloser, error) {
	s.mu.Lock()
	meta := s.latest.Load()
	if meta == nil || meta.ID != id {
		s.mu.Unlock()
		return nil, nil, fmt.Errorf("a later snapshot has replaced %s", id)
	}
	state, err := s.openState(meta)
	s.mu.Unlock()
	if err == nil {
		if err = state.verify(meta.CRC); err == nil {
			return new(meta.SnapshotMeta), state.reader(), nil
		}
		state.file.Close()
	}
	if errors.Is(err, disk.ErrDamaged) {
		s.onDamage(id, err)
	}
	return nil, nil, err
}
