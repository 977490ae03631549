// Package logstore keeps the Raft log, the term and the vote on disk, behind
// hashicorp/raft's LogStore and StableStore.
//
// To raft-boltdb it adds a checksum on each entry, a safe order for the two
// writes of a vote, a leader's write that overlaps its followers' (overlap.go),
// and a watch for writes that stall. Any failure stops the node: hashicorp/raft
// alone would log it and go on leading.
package logstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	hraft "github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/picketlock/picket/internal/clock"
)

const (
	// File is the name of the bbolt file in the data folder.
	File = "raft.db"

	// The Raft library's names for what it stores.
	keyCurrentTerm   = "CurrentTerm"
	keyVoteTerm      = "LastVoteTerm"
	keyVoteCandidate = "LastVoteCand"

	// truncateStep entries go in one transaction, so appends get in between.
	truncateStep = 512

	// A stalled write is timed in ticks, not by the clock: a process that was
	// paused in the middle of one has nothing wrong with its disk.
	stallTick    = 100 * time.Millisecond
	ticksToYield = 10
	ticksToStop  = 100
)

// Store is the Raft log and votes in bbolt, with a checksum on each entry. It
// reports any failure to fail: Raft itself would log it and go on leading.
type Store struct {
	*raftboltdb.BoltStore
	fault   func() error
	latency prometheus.Observer
	fail    func(error)

	voteTerm uint64 // held back until the candidate is stored; Raft's main loop only

	// MayOverlap reports whether StoreLogs may return before these entries are
	// synced. Set it before the first write.
	MayOverlap func([]*hraft.Log) bool
	overlapped atomic.Pointer[overlappedWrite] // the latest

	writing sync.Mutex
	edges   atomic.Uint64 // counts the starts and ends of writes: odd during one
	stalled atomic.Bool
}

// Damaged describes a fault in stored data, with its remedy. Nothing is skipped
// or repaired: a node that lacks a part of its log could help to grant a lock twice.
func Damaged(err error) error {
	return fmt.Errorf("the data is damaged (%w): empty the folder, and the node rejoins its cluster as new", err)
}

// Open opens the store in dir, and locks it against other processes. fault, if
// not nil, is called before each write and can block or fail it.
func Open(dir string, fault func() error, latency prometheus.Observer, fail func(error)) (*Store, error) {
	db, err := raftboltdb.New(raftboltdb.Options{
		Path:                    filepath.Join(dir, File),
		MsgpackUseNewTimeFormat: true,
		BoltOptions:             &bbolt.Options{Timeout: 200 * time.Millisecond, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errors.New("another process is using it: stop that, or give this node a folder of its own")
	case errors.As(err, new(*fs.PathError)), errors.As(err, new(syscall.Errno)):
		return nil, err
	case err != nil:
		return nil, Damaged(fmt.Errorf("%s: %w", File, err))
	}
	return &Store{BoltStore: db, fault: fault, latency: latency, fail: fail}, nil
}

func (s *Store) write(do func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.writeLocked(do)
}

func (s *Store) writeLocked(do func() error) (err error) {
	s.edges.Add(1)
	defer s.edges.Add(1)
	start := time.Now()
	if s.fault != nil {
		err = s.fault()
	}
	if err == nil {
		err = do()
	}
	s.latency.Observe(time.Since(start).Seconds())
	if err != nil {
		s.fail(fmt.Errorf("cannot write the log: %w", err))
	}
	return err
}

// Stalled reports whether the write in progress has taken over a second.
func (s *Store) Stalled() bool { return s.stalled.Load() }

// Reset removes the entries up to last, and sets the term back to zero.
func (s *Store) Reset(last uint64) error {
	if err := s.DeleteRange(0, last); err != nil {
		return err
	}
	return s.SetUint64([]byte(keyCurrentTerm), 0)
}

// Watch looks out for a write that does not end, until ctx does.
func (s *Store) Watch(ctx context.Context) {
	var seen uint64
	for ticks := 0; clock.Sleep(ctx, stallTick); {
		if edges := s.edges.Load(); edges == seen && edges%2 == 1 {
			ticks++
		} else {
			seen, ticks = edges, 0
		}
		s.stalled.Store(ticks >= ticksToYield)
		if ticks == ticksToStop {
			s.fail(fmt.Errorf("a write of the log has stalled for %v: check the disk", ticksToStop*stallTick))
		}
	}
}

func (s *Store) StoreLog(entry *hraft.Log) error { return s.StoreLogs([]*hraft.Log{entry}) }

func (s *Store) StoreLogs(entries []*hraft.Log) error {
	sealed := make([]*hraft.Log, len(entries))
	for i, entry := range entries {
		sealed[i] = new(*entry)
		sealed[i].Extensions = checksum(entry)
	}
	if err := s.synced(); err != nil {
		return err
	}
	do := func() error { return s.BoltStore.StoreLogs(sealed) }
	if s.MayOverlap != nil && s.MayOverlap(entries) {
		s.startWrite(entries[0].Index, do)
		return nil
	}
	return s.write(do)
}

func (s *Store) GetLog(index uint64, entry *hraft.Log) error {
	err := s.Read(index, entry)
	if errors.Is(err, hraft.ErrLogNotFound) && s.synced() == nil {
		err = s.Read(index, entry) // it may have been on its way
	}
	if err != nil && !errors.Is(err, hraft.ErrLogNotFound) {
		s.fail(Damaged(fmt.Errorf("log entry %d: %w", index, err)))
	}
	return err
}

// Read is GetLog that returns damage without stopping the node.
func (s *Store) Read(index uint64, entry *hraft.Log) error {
	if err := s.BoltStore.GetLog(index, entry); err != nil {
		return err
	}
	if entry.Index != index || !bytes.Equal(entry.Extensions, checksum(entry)) {
		return errors.New("its checksum does not match")
	}
	entry.Extensions = nil
	return nil
}

// checksum covers what the state machine's own cannot: the entry's place and
// term, and the entries that change the members.
func checksum(entry *hraft.Log) []byte {
	table := crc32.MakeTable(crc32.Castagnoli)
	head := binary.LittleEndian.AppendUint64([]byte{byte(entry.Type)}, entry.Index)
	head = binary.LittleEndian.AppendUint64(head, entry.Term)
	return binary.LittleEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(head, table), table, entry.Data))
}

// DeleteRange drops the start of the log in steps, and its end all at once.
func (s *Store) DeleteRange(from, to uint64) error {
	last, err := s.LastIndex()
	for err == nil && from <= to {
		end := to
		if to < last {
			end = min(to, from+truncateStep-1)
		}
		if err = s.write(func() error { return s.BoltStore.DeleteRange(from, end) }); err != nil || end == to {
			break
		}
		from, err = s.FirstIndex() // past any gap
	}
	return err
}

// SetUint64 and Set store a vote's candidate before its term. Raft writes the
// term first, and a crash between the two would then pass an old vote off as
// one of the new term.
func (s *Store) SetUint64(key []byte, value uint64) error {
	if string(key) == keyVoteTerm {
		s.voteTerm = value
		return nil
	}
	if old, err := s.GetUint64(key); err == nil && old == value {
		return nil
	}
	err := s.write(func() error { return s.BoltStore.SetUint64(key, value) })
	if err != nil && string(key) == keyCurrentTerm {
		// Raft would panic. The node has failed, and is cut off already.
		return nil
	}
	return err
}

func (s *Store) Set(key, value []byte) error {
	return s.write(func() error {
		if err := s.BoltStore.Set(key, value); err != nil || string(key) != keyVoteCandidate {
			return err
		}
		return s.BoltStore.SetUint64([]byte(keyVoteTerm), s.voteTerm)
	})
}
