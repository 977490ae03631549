package snapstore

import (
	"bufio"
	"errors"
	"fmt"
	"hash"
	"hash/crc64"
	"path/filepath"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/disk"
)

// A snapshot is synced every syncStep bytes, so that a commit's sync never
// queues behind the whole of it.
const syncStep = 4 << 20

// Create begins a snapshot, in a folder that gets its final name at Close.
func (s *Store) Create(version hraft.SnapshotVersion, index, term uint64, members hraft.Configuration, membersIndex uint64, _ hraft.Transport) (hraft.SnapshotSink, error) {
	s.mu.Lock()
	// Of two snapshots at one index the later wins, whatever the clock does.
	s.lastTime = max(time.Now().UnixMilli(), s.lastTime+1)
	n := name{term, index, s.lastTime}
	s.mu.Unlock()
	meta, err := newMetadata(n, version, members, membersIndex)
	if err != nil {
		return nil, err
	}
	folder := filepath.Join(s.dir, meta.ID+unfinishedSuffix)
	if err := s.fs.Mkdir(folder); err != nil {
		return nil, err
	}
	file, err := s.fs.Create(filepath.Join(folder, stateFile))
	if err != nil {
		return nil, errors.Join(err, s.fs.RemoveAll(folder))
	}
	state := &stateWriter{file: file, sum: crc64.New(ecma)}
	return &sink{store: s, name: n, meta: meta, folder: folder, state: state, buffer: bufio.NewWriterSize(state, bufferSize)}, nil
}

// stateWriter writes state.bin, and sums it.
type stateWriter struct {
	file         disk.File
	sum          hash.Hash64
	size, synced int64
}

func (w *stateWriter) Write(p []byte) (int, error) {
	n, err := w.file.WriteAt(p, w.size)
	w.sum.Write(p[:n])
	if w.size += int64(n); err == nil && w.size-w.synced >= syncStep {
		w.synced, err = w.size, w.file.Sync()
	}
	return n, err
}

// sink is a snapshot that is being written.
type sink struct {
	store  *Store
	name   name
	meta   *metadata
	folder string
	state  *stateWriter
	buffer *bufio.Writer
	done   bool
}

func (k *sink) ID() string                  { return k.meta.ID }
func (k *sink) Write(p []byte) (int, error) { return k.buffer.Write(p) }

func (k *sink) Cancel() error {
	if k.done {
		return nil
	}
	k.done = true
	return errors.Join(k.state.file.Close(), k.store.fs.RemoveAll(k.folder))
}

// Close makes the snapshot durable, and then removes the one before it.
func (k *sink) Close() error {
	if k.done {
		return nil
	}
	k.done = true
	err := errors.Join(k.finishState(), k.state.file.Close())
	if err == nil {
		err = k.publish()
	}
	return errors.Join(err, k.store.fs.RemoveAll(k.folder)) // it is gone already if all went well
}

func (k *sink) finishState() error {
	if err := k.buffer.Flush(); err != nil {
		return err
	}
	// A leader that runs the previous release does not check its own meta.json.
	if err := checkIndex(k.state.file, k.meta.Index); err != nil {
		return fmt.Errorf("snapshot %s is refused, since its sender's copy is damaged: %w", k.meta.ID, err)
	}
	k.meta.Size, k.meta.CRC = k.state.size, k.state.sum.Sum(nil)
	return k.state.file.Sync()
}

func (k *sink) publish() error {
	s := k.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if latest, ok := parseName(s.Latest().ID); ok && latest.after(k.name) {
		return nil // a late copy, which Open will refuse
	}
	if err := s.writeMetadata(k.folder, k.meta); err != nil {
		return err
	}
	if err := s.fs.Rename(k.folder, filepath.Join(s.dir, k.meta.ID)); err != nil {
		return err
	}
	if err := s.fs.SyncDir(s.dir); err != nil {
		return err
	}
	s.latest.Store(k.meta)
	return s.removeOthers(false)
}
