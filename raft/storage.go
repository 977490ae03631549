package raft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/failpoint"
	"github.com/picketlock/picket/raft/internal/datadir"
	"github.com/picketlock/picket/raft/internal/logstore"
)

// storage is the data folder as the rest of this package uses it.
type storage struct {
	// These three go to hashicorp/raft.
	log       hraft.LogStore
	stable    hraft.StableStore
	snapshots hraft.SnapshotStore

	dir            *datadir.Dir
	logger         hclog.Logger
	fail           func(error)
	snapshotDamage chan snapshotDamage // holds the first report that is not yet handled
}

type snapshotDamage struct {
	id  string
	err error
}

// openStorage opens and checks the data folder. fail stops the node. mayOverlap
// reports whether StoreLogs may return before the given entries are synced.
func openStorage(config *Config, latency prometheus.Observer, fail func(error), mayOverlap func([]*hraft.Log) bool, logger hclog.Logger) (*storage, error) {
	s := &storage{logger: logger, fail: fail, snapshotDamage: make(chan snapshotDamage, 1)}
	dir, err := datadir.Open(datadir.Config{
		Path: config.DataDir, Name: config.Name, Fault: config.DiskFault, Latency: latency, Fail: fail,
		SnapshotDamaged: s.reportSnapshotDamage,
		AfterStep:       func(step string) { failpoint.Reach("migration/" + step) },
	})
	if err != nil {
		return nil, err
	}
	dir.Log.MayOverlap = mayOverlap
	if s.log, err = logstore.NewRaftLog(dir.Log); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	s.dir, s.stable, s.snapshots = dir, dir.Log, dir.Snapshots
	return s, nil
}

// startRaft calls newRaft, which reads the log and restores the snapshot. It
// uses a goroutine because logstore.RaftLog calls runtime.Goexit on a damaged entry.
func (s *storage) startRaft(newRaft func() error) error {
	err := errors.New("the log cannot be read")
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = newRaft()
	}()
	<-done
	if err != nil && len(s.snapshotDamage) > 0 {
		return (<-s.snapshotDamage).err // Raft's own error names neither file nor cause
	}
	return err
}

func (s *storage) reportSnapshotDamage(id string, err error) {
	select {
	case s.snapshotDamage <- snapshotDamage{id, err}:
	default: // Raft will try the snapshot again, if it still needs it
	}
}

// repairSnapshots replaces a damaged snapshot with a new one of the state in
// memory, until ctx ends. Otherwise a leader would look healthy while a follower
// waits for that snapshot for ever. The node stops if take does not replace it,
// or if the replacement is damaged too.
func (s *storage) repairSnapshots(ctx context.Context, take func() error) {
	for replacement := ""; ; {
		select {
		case <-ctx.Done():
			return
		case damage := <-s.snapshotDamage:
			if damage.id == replacement {
				s.fail(damage.err)
				return
			}
			s.repairSnapshot(ctx, damage, take)
			replacement = s.dir.Snapshots.Latest().ID
		}
	}
}

func (s *storage) repairSnapshot(ctx context.Context, damage snapshotDamage, take func() error) {
	// Raft takes no snapshot while a change of members is committed but not applied.
	const tries, pause = 5, 200 * time.Millisecond

	err := errors.New("the state in memory is older")
	for try := 0; s.dir.Snapshots.Latest().ID == damage.id; try++ {
		if try == tries {
			s.fail(fmt.Errorf("cannot replace a snapshot (%w): %w", err, damage.err))
			return
		}
		if try == 0 {
			s.logger.Error("replacing a damaged snapshot from memory: check the disk", "cause", errors.Unwrap(damage.err))
		} else if !clock.Sleep(ctx, pause) {
			return
		}
		err = cmp.Or(take(), err)
	}
}

// format returns the folder's format. It stays 1 until a migration has committed,
// so that a node does not report itself ready in the middle of one.
func (s *storage) format() int {
	if id := s.identity(); !id.Migrating {
		return id.Format
	}
	return 1
}

// upgrade migrates the folder to format 2, unless it has that already. A failure
// stops the node. It returns when ctx ends, even if the disk hangs.
func (s *storage) upgrade(ctx context.Context) error {
	done := make(chan error, 1)
	go func() { done <- s.dir.Upgrade(ctx) }() // close waits for it
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *storage) identity() datadir.Identity { return s.dir.Identity() }

// updateIdentity stores a change to node.json. A failure stops the node.
func (s *storage) updateIdentity(change func(*datadir.Identity)) error {
	return s.dir.UpdateIdentity(change)
}

// stalled reports whether the write in progress has taken over a second.
func (s *storage) stalled() bool { return s.dir.Log.Stalled() }

// syncedTo waits until the entries up to an index are on disk.
func (s *storage) syncedTo(index uint64) error { return s.dir.Log.SyncedTo(index) }

// watch times the writes, for stalled, until ctx ends.
func (s *storage) watch(ctx context.Context) { s.dir.Log.Watch(ctx) }

func (s *storage) close() error { return s.dir.Close() }
