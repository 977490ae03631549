package raft

import (
	"context"
	"errors"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/raft/internal/datadir"
	"github.com/picketlock/picket/raft/internal/logstore"
)

// cachedEntries is how many of the latest log entries are kept in memory.
const cachedEntries = 128

// storage is the data folder as the rest of this package uses it.
type storage struct {
	// These three go to hashicorp/raft.
	log       hraft.LogStore
	stable    hraft.StableStore
	snapshots hraft.SnapshotStore

	dir *datadir.Dir
}

// openStorage opens and checks the data folder. fail stops the node. mayOverlap
// reports whether the log may return before it has synced some entries.
func openStorage(config *Config, latency prometheus.Observer, fail func(error), mayOverlap func([]*hraft.Log) bool, logger hclog.Logger) (*storage, error) {
	dir, err := datadir.Open(datadir.Config{
		Path: config.DataDir, Name: config.Name, Fault: config.DiskFault, Latency: latency, Fail: fail, Logger: logger,
	})
	if err != nil {
		return nil, err
	}
	dir.Log.MayOverlap = mayOverlap
	cache, err := hraft.NewLogCache(cachedEntries, dir.Log)
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return &storage{log: logstore.Contiguous{LogCache: cache}, stable: dir.Log, snapshots: dir.Snapshots, dir: dir}, nil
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
