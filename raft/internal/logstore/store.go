// Package logstore keeps the Raft log, the term and the vote on disk, behind
// hashicorp/raft's LogStore and StableStore.
//
// In format 1 all three are in raft.db, which is raft-boltdb's (boltlog.go). In
// format 2 the log is a seglog.Log, and raft.db keeps the term and the vote as
// one checksummed record (vote.go). A Store moves from one to the other while
// Raft runs (migrate.go).
//
// Over either log, the Store lets a leader's write overlap its followers'
// (overlap.go), and watches for writes that stall (stall.go). All writes take
// one mutex, so they reach the disk in the order in which Raft made them. Any
// failure stops the node: hashicorp/raft alone would log it and go on leading.
package logstore

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	hraft "github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/internal/failpoint"
	"github.com/picketlock/picket/raft/internal/disk"
	"github.com/picketlock/picket/raft/internal/seglog"
)

// The store's names in the data folder.
const (
	File       = "raft.db"
	SegmentDir = "log"
)

// Config describes a Store.
type Config struct {
	FS  disk.FS
	Dir string
	// SegmentSize is for tests. See seglog.Options.
	SegmentSize int64
	// SnapshotIndex returns the index of the latest snapshot. Every entry above
	// it, up to the last, must be in the log.
	SnapshotIndex func() uint64
	// Fault, if not nil, is called before each write and can block or fail it.
	Fault func() error
	// Latency is told how many seconds each write took.
	Latency prometheus.Observer
	// Fail stops the node.
	Fail func(error)
}

// Store is the Raft log, the term and the vote.
type Store struct {
	// MayOverlap reports whether StoreLogs may return before these entries are
	// synced. Set it before the first write.
	MayOverlap func([]*hraft.Log) bool

	config Config
	bolt   *guardedBolt

	// The locks are taken in this order.
	deleting sync.Mutex   // held by DeleteRange, and by a migration to keep it out
	writing  sync.Mutex   // held for each write
	swapping sync.RWMutex // held by readers, and by a migration to replace the log

	// These two change only under all three locks.
	log      hraft.LogStore // a *boltLog, or segments
	segments *seglog.Log    // nil in format 1

	vote            atomic.Pointer[voteRecord] // as on disk; changes under writing
	pendingVoteTerm uint64                     // see SetUint64; Raft's main loop only

	failure    error                           // of the first write that failed; guarded by writing
	overlapped atomic.Pointer[overlappedWrite] // the latest
	edges      atomic.Uint64                   // counts the starts and ends of writes: odd during one
	stalled    atomic.Bool
}

var (
	_ hraft.LogStore    = (*Store)(nil)
	_ hraft.StableStore = (*Store)(nil)
)

// Open reads the store of the node with an id, which is "" if the folder has no
// node.json. segmented says that a migration has been committed. The Store owns
// db, and closes it if Open fails.
func Open(config Config, db Bolt, id hraft.ServerID, segmented bool) (*Store, error) {
	s := &Store{config: config, bolt: &guardedBolt{path: filepath.Join(config.Dir, File), db: db}}
	err := s.loadVote(id, segmented)
	if err == nil && segmented {
		s.segments, err = seglog.Open(s.segmentOptions())
		s.log = s.segments
	} else if err == nil {
		s.log, err = openBoltLog(s.bolt)
	}
	if err != nil {
		return nil, errors.Join(err, s.bolt.close())
	}
	return s, nil
}

func (s *Store) segmentOptions() seglog.Options {
	return seglog.Options{FS: s.config.FS, Dir: filepath.Join(s.config.Dir, SegmentDir), Owner: s.vote.Load().Node, SegmentSize: s.config.SegmentSize}
}

// Close waits for the write in flight, and releases the files.
func (s *Store) Close() (err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.segments != nil {
		err = s.segments.Close()
	}
	return errors.Join(err, s.bolt.close())
}

// LogPath returns the file or folder that holds the log, for messages.
func (s *Store) LogPath() string {
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	if s.segments != nil {
		return s.segmentOptions().Dir
	}
	return s.bolt.path
}

func (s *Store) write(do func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.writeLocked(do)
}

// writeLocked makes no write after one has failed. Raft may not have been told
// of that failure, so a later write could rest on the lost one.
func (s *Store) writeLocked(do func() error) (err error) {
	if s.failure != nil {
		return s.failure
	}
	s.edges.Add(1)
	defer s.edges.Add(1)
	start := time.Now()
	failpoint.DelayWrite()
	if s.config.Fault != nil {
		err = s.config.Fault()
	}
	if err == nil {
		err = do()
	}
	s.config.Latency.Observe(time.Since(start).Seconds())
	if err != nil {
		s.failure = err
		s.config.Fail(fmt.Errorf("cannot write the log: %w", err))
	}
	return err
}

// FirstIndex returns 0 if the log is empty.
func (s *Store) FirstIndex() (uint64, error) {
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	return s.log.FirstIndex()
}

// LastIndex waits for an overlapped write. It returns 0 if the log is empty.
func (s *Store) LastIndex() (uint64, error) {
	if err := s.synced(); err != nil {
		return 0, err
	}
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	return s.log.LastIndex()
}

// StoreLog is StoreLogs for one entry.
func (s *Store) StoreLog(entry *hraft.Log) error { return s.StoreLogs([]*hraft.Log{entry}) }

// StoreLogs appends entries, all or none.
func (s *Store) StoreLogs(entries []*hraft.Log) error {
	if err := s.synced(); err != nil {
		return err
	}
	do := func() error { return s.log.StoreLogs(entries) }
	if s.MayOverlap != nil && s.MayOverlap(entries) {
		s.startWrite(entries[0].Index, do)
		return nil
	}
	return s.write(do)
}

// GetLog reads an entry. It stops the node if the entry is damaged or lost.
func (s *Store) GetLog(index uint64, entry *hraft.Log) error {
	err := s.Read(index, entry)
	if errors.Is(err, hraft.ErrLogNotFound) && index > s.config.SnapshotIndex() {
		err = s.readBetweenWrites(index, entry)
	}
	if err != nil && !errors.Is(err, hraft.ErrLogNotFound) {
		s.config.Fail(err)
	}
	return err
}

// readBetweenWrites tells an entry that was on its way to disk from one that is lost.
func (s *Store) readBetweenWrites(index uint64, entry *hraft.Log) error {
	if err := s.synced(); err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.failure != nil {
		return s.failure
	}
	err := s.Read(index, entry)
	if last, _ := s.log.LastIndex(); errors.Is(err, hraft.ErrLogNotFound) && index <= last && index > s.config.SnapshotIndex() {
		return disk.Damaged("%s: log entry %d is missing", s.LogPath(), index)
	}
	return err
}

// Read is GetLog that returns damage without stopping the node.
func (s *Store) Read(index uint64, entry *hraft.Log) error {
	s.swapping.RLock()
	defer s.swapping.RUnlock()
	return s.log.GetLog(index, entry)
}

// DeleteRange deletes the start of the log, its end, or all of it.
func (s *Store) DeleteRange(from, to uint64) error {
	// bbolt's time grows with the entries deleted. So the start of its log goes
	// in steps, and appends get in between.
	const boltStep = 512

	s.deleting.Lock()
	defer s.deleting.Unlock()
	last, err := s.LastIndex()
	for err == nil && from <= to {
		end := to
		if to < last && s.segments == nil {
			end = min(to, from+boltStep-1)
		}
		if err = s.write(func() error { return s.log.DeleteRange(from, end) }); err != nil || end == to {
			break
		}
		from, err = s.FirstIndex() // past any gap
	}
	return err
}

// Reset removes the entries up to last, and forgets the term and the vote.
func (s *Store) Reset(last uint64) error {
	if err := s.DeleteRange(0, last); err != nil {
		return err
	}
	return s.updateVote(func(v *voteRecord) { *v = voteRecord{Node: v.Node} })
}
