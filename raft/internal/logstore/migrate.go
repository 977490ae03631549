package logstore

import (
	"context"
	"errors"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/disk"
	"github.com/picketlock/picket/raft/internal/seglog"
)

// copyBytes is about how much of the log goes into one frame.
const copyBytes = 1 << 20

// Migration copies the log from raft.db to segments while Raft appends to it.
// Deletions wait until Close, so an entry that was copied cannot change.
// raft.db stays the log that counts until Commit.
type Migration struct {
	store    *Store
	segments *seglog.Log // nil once the store has taken it
	copied   uint64      // the last index
}

// BeginMigration replaces whatever segments an earlier try has left.
func (s *Store) BeginMigration() (*Migration, error) {
	segments, err := seglog.Create(s.segmentOptions())
	if err != nil {
		return nil, err
	}
	s.deleting.Lock()
	return &Migration{store: s, segments: segments}, nil
}

// Copy copies the entries that are stored by now.
func (m *Migration) Copy(ctx context.Context) error {
	log := m.store.log
	first, errFirst := log.FirstIndex()
	last, errLast := log.LastIndex()
	if err := errors.Join(errFirst, errLast); err != nil || first == 0 {
		return err
	}
	var batch []*hraft.Log
	size := 0
	for index := max(first, m.copied+1); index <= last; index++ {
		entry := new(hraft.Log)
		err := log.GetLog(index, entry)
		if errors.Is(err, hraft.ErrLogNotFound) {
			if index > m.store.config.SnapshotIndex() {
				return disk.Damaged("%s: log entry %d is missing", m.store.bolt.path, index)
			}
			batch, size = nil, 0 // the entries before a gap are dropped
			continue
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		batch, size = append(batch, entry), size+len(entry.Data)
		if size >= copyBytes || index == last {
			if err := m.segments.StoreLogs(batch); err != nil {
				return err
			}
			m.copied, batch, size = index, nil, 0
		}
	}
	return nil
}

// Commit holds all other writes back while it copies the last entries and the
// vote, and calls record, which must note durably that the segments now count.
func (m *Migration) Commit(record func() error) error {
	s := m.store
	return s.write(func() error {
		if err := m.Copy(context.Background()); err != nil {
			return err
		}
		if err := s.writeVoteRecord(*s.vote.Load()); err != nil {
			return err
		}
		if err := record(); err != nil {
			return err
		}
		s.swapping.Lock()
		defer s.swapping.Unlock()
		s.log, s.segments, m.segments = m.segments, m.segments, nil
		return nil
	})
}

// Close ends the migration, committed or not.
func (m *Migration) Close() error {
	defer m.store.deleting.Unlock()
	if m.segments == nil {
		return nil
	}
	return m.segments.Close()
}

// DeleteFormat1 deletes what a committed migration has left in raft.db, if
// anything. bbolt reuses the space, but does not shrink the file.
func (s *Store) DeleteFormat1() error {
	last, err := s.bolt.index(Bolt.LastIndex)
	if err == nil && last > 0 {
		err = s.bolt.do(func(db Bolt) error { return db.DeleteRange(0, last) })
	}
	if err != nil {
		return err
	}
	// With a long address here as well, the vote record would not stay inline.
	candidate, err := s.bolt.get(keyVoteCandidate)
	if len(candidate) > 0 {
		err = s.bolt.set(keyVoteCandidate, []byte{})
	}
	return err
}
