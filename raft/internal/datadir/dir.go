// Package datadir opens and checks a node's data folder, and migrates it.
//
// The folder holds node.json (the folder's format, and the ids of the node and
// its cluster), the log and vote (package logstore), and snapshots (package
// snapstore). Each of those checks its own bytes. Open checks that they belong
// together, so that damage stops a node at its start and not when it leads.
//
// A new folder has format 1, which the previous release can read, since the
// node may join a cluster that still has such members. Upgrade moves it to
// format 2 once the cluster has switched.
package datadir

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/disk"
	"github.com/picketlock/picket/raft/internal/logstore"
	"github.com/picketlock/picket/raft/internal/nodeid"
	"github.com/picketlock/picket/raft/internal/snapstore"
)

const snapshotDir = "snapshots"

// Damaged describes a fault in stored data, with its remedy. Data in a newer
// format is not damaged, so that error is returned as it is.
func Damaged(err error) error {
	if errors.Is(err, fsm.ErrNewerFormat) || errors.Is(err, disk.ErrDamaged) {
		return err
	}
	return disk.Damaged("%w", err)
}

// Config says which folder to open, and where its failures go.
type Config struct {
	Path string
	// Name is the node's name. A folder that another node wrote is refused.
	Name string
	// Fault, if not nil, lets a test block or fail each write of the log.
	Fault func() error
	// Latency is told how many seconds each synced write took.
	Latency prometheus.Observer
	// Fail stops the node after a failed write, or damage found while it runs.
	Fail func(error)
	// SnapshotDamaged is told when a snapshot's content turns out to be damaged.
	SnapshotDamaged func(id string, err error)
	// AfterStep is told of each durable step of a migration, so that a test can
	// kill the process there.
	AfterStep func(step string)
}

// medium is what a folder is stored on. Tests use a simulated one.
type medium struct {
	fs          disk.FS
	openBolt    func(path string, mayCreate bool) (logstore.Bolt, error)
	segmentSize int64 // 0 for the default
}

// Dir is an open data folder.
type Dir struct {
	Log       *logstore.Store
	Snapshots *snapstore.Store

	config Config
	medium medium

	upgrading sync.Mutex // held by Upgrade
	updating  sync.Mutex // held while node.json is replaced
	identity  atomic.Pointer[Identity]
}

// Open takes the data folder for this process, and checks all of it but the
// snapshot's content, which is checked when Raft restores it. It finishes a
// migration that was interrupted.
func Open(config Config) (*Dir, error) {
	return openOn(medium{fs: disk.OS{}, openBolt: logstore.OpenBolt}, config)
}

func openOn(m medium, config Config) (*Dir, error) {
	d := &Dir{config: config, medium: m}
	if err := d.load(); err != nil {
		return nil, err
	}
	err := d.check()
	if err == nil {
		err = d.recover()
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close releases the folder, after any Upgrade has returned.
func (d *Dir) Close() error {
	d.upgrading.Lock()
	defer d.upgrading.Unlock()
	return d.Log.Close()
}

func (d *Dir) path(name string) string { return filepath.Join(d.config.Path, name) }

// load locks the folder and opens its parts.
func (d *Dir) load() error {
	id, err := d.readIdentity() // a newer format is refused before anything is written
	if err != nil {
		return err
	}
	if err := disk.MakeDir(d.medium.fs, d.config.Path); err != nil {
		return err
	}
	db, err := d.medium.openBolt(d.path(logstore.File), id.ID == "")
	if err != nil {
		return err
	}
	// raft.db may be new, and a process that crashed may have left node.json
	// unsynced. Both must be durable before anything rests on them.
	err = d.medium.fs.SyncDir(d.config.Path)
	if err == nil {
		id, err = d.readIdentity() // again, now that no other process can change it
	}
	if err == nil {
		d.Snapshots, err = snapstore.Open(d.medium.fs, d.path(snapshotDir), id.migrated(), d.config.SnapshotDamaged)
	}
	if err != nil {
		return errors.Join(err, db.Close())
	}
	d.identity.Store(&id)
	d.Log, err = logstore.Open(logstore.Config{
		FS: d.medium.fs, Dir: d.config.Path, SegmentSize: d.medium.segmentSize, SnapshotIndex: d.Snapshots.Index,
		Fault: d.config.Fault, Latency: d.config.Latency, Fail: d.config.Fail,
	}, db, id.ID, id.migrated())
	return err
}

// recover finishes or undoes whatever the last run left half done.
func (d *Dir) recover() (err error) {
	id := d.Identity()
	if id.ID == "" {
		err = d.initialize()
	} else if id.Cluster == "" {
		err = d.undoBootstrap()
	}
	if err == nil {
		err = d.Snapshots.Recover()
	}
	switch {
	case err == nil && id.Migrating:
		return d.Upgrade(context.Background())
	case err == nil && id.migrated():
		return d.Log.DeleteFormat1()
	}
	return err
}

// initialize gives a new folder its node's id. node.json is written last.
func (d *Dir) initialize() error {
	if err := d.medium.fs.RemoveAll(d.path(logstore.SegmentDir)); err != nil { // checkUnused lets a leftover log/ pass
		return err
	}
	id := nodeid.New(d.config.Name)
	if err := d.Log.SetNodeID(id); err != nil {
		return err
	}
	return d.UpdateIdentity(func(identity *Identity) { *identity = Identity{Format: 1, ID: id} })
}

// undoBootstrap clears what a bootstrap wrote, if the node stopped before it
// stored the cluster's id. Until then it has no Raft connection, and serves nothing.
func (d *Dir) undoBootstrap() error {
	const bootstrapEntries = 2 // the members, and a lone leader's no-op
	last, err := d.Log.LastIndex()
	if err != nil {
		return err
	}
	if last > bootstrapEntries || d.Snapshots.Index() > 0 {
		return Damaged(fmt.Errorf("%s names no cluster", d.path(identityFile)))
	}
	return d.Log.Reset(last)
}
