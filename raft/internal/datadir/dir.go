// Package datadir opens and checks a node's data folder.
//
// The folder holds node.json (the folder's format, and the ids of the node and
// its cluster), the log and vote (package logstore), and snapshots. Open reads
// all of them and checks that they belong together, so that damage stops a node
// at its start and not when it leads.
package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/logstore"
	"github.com/picketlock/picket/raft/internal/nodeid"
)

// keyNodeID ties the log to node.json: with one and not the other, a node
// would vote under its old id with its memory lost.
const keyNodeID = "PicketNodeID"

// Damaged describes a fault in stored data, with its remedy. Data in a newer
// format is not damaged, so that error is returned as it is.
func Damaged(err error) error {
	if errors.Is(err, fsm.ErrNewerFormat) {
		return err
	}
	return logstore.Damaged(err)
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
	Fail   func(error)
	Logger hclog.Logger
}

// Dir is an open data folder.
type Dir struct {
	Log       *logstore.Store
	Snapshots hraft.SnapshotStore

	config   Config
	identity atomic.Pointer[Identity]
}

// Open takes the data folder for this process, and checks all of it.
func Open(config Config) (*Dir, error) {
	d := &Dir{config: config}
	if err := d.open(); err != nil {
		if d.Log != nil {
			d.Log.Close()
		}
		return nil, err
	}
	return d, nil
}

// Close releases the folder.
func (d *Dir) Close() error { return d.Log.Close() }

func (d *Dir) open() (err error) {
	// bbolt trusts its mapped file, and meets a bad page with a panic.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = Damaged(fmt.Errorf("%s: %v", logstore.File, cause))
		}
	}()
	dir := d.config.Path
	if _, err = readIdentity(dir); err != nil {
		return err // before anything is written
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if d.Log, err = logstore.Open(dir, d.config.Fault, d.config.Latency, d.config.Fail); err != nil {
		return err
	}
	if err := d.loadIdentity(); err != nil {
		return err
	}
	// One is enough: the log no longer reaches back to an older one.
	if d.Snapshots, err = hraft.NewFileSnapshotStoreWithLogger(dir, 1, d.config.Logger); err != nil {
		return err
	}
	if err := d.checkLog(); err != nil {
		return err
	}
	return removeUnfinished(filepath.Join(dir, "snapshots"))
}

// removeUnfinished clears the snapshots that a crash cut short. The library
// ignores them, but keeps them for ever.
func removeUnfinished(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".tmp" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

func (d *Dir) loadIdentity() error {
	id, err := readIdentity(d.config.Path)
	if err != nil {
		return err
	}
	last, err := d.Log.LastIndex()
	if err != nil {
		return err
	}
	stored, _ := d.Log.Get([]byte(keyNodeID)) // an error means that there is none
	switch {
	case id.ID == "" && last > 0:
		return Damaged(errors.New(identityFile + " is missing"))
	case id.ID == "":
		id = Identity{Format: folderFormat, ID: nodeid.New(d.config.Name)}
		if err := d.Log.Set([]byte(keyNodeID), []byte(id.ID)); err != nil {
			return err
		}
		err = id.write(d.config.Path)
	case string(stored) != string(id.ID):
		return Damaged(errors.New(logstore.File + " is missing, or is another node's"))
	case nodeid.Name(id.ID) != d.config.Name:
		return fmt.Errorf("it belongs to node %s, not %s: change --name or --data-dir", nodeid.Name(id.ID), d.config.Name)
	case id.Cluster == "":
		err = d.undoFounding(last)
	}
	d.identity.Store(&id)
	return err
}

// undoFounding clears what a founder wrote if it stopped before it had named
// its cluster. Until then it spoke Raft to nobody, and served nothing.
func (d *Dir) undoFounding(last uint64) error {
	const foundingEntries = 2 // the members, and a lone leader's no-op
	if last > foundingEntries {
		return Damaged(errors.New(identityFile + " names no cluster"))
	}
	return d.Log.Reset(last)
}

// checkLog reads every entry, so that a fault stops the node now, and not
// when it leads.
func (d *Dir) checkLog() error {
	list, err := d.Snapshots.List()
	if err != nil {
		return err
	}
	var covered uint64
	if len(list) > 0 {
		covered = list[0].Index
	}
	first, errFirst := d.Log.FirstIndex()
	last, errLast := d.Log.LastIndex()
	if err := errors.Join(errFirst, errLast); err != nil {
		return err
	}
	if last == 0 && covered == 0 && d.identity.Load().Joined {
		return Damaged(errors.New("the log is empty"))
	}
	for index := max(min(first, covered+1), 1); index <= last; index++ {
		var entry hraft.Log
		err := d.Log.Read(index, &entry)
		if errors.Is(err, hraft.ErrLogNotFound) && index <= covered {
			continue // a snapshot from the leader leaves a gap
		}
		if err == nil && entry.Type == hraft.LogCommand {
			_, err = fsm.DecodeEntry(entry.Data)
		}
		if err != nil {
			return Damaged(fmt.Errorf("log entry %d: %w", index, err))
		}
	}
	return nil
}

// Identity returns what node.json says.
func (d *Dir) Identity() Identity { return *d.identity.Load() }

// UpdateIdentity stores a change to the identity. Only the goroutine that
// keeps the node in its cluster calls it.
func (d *Dir) UpdateIdentity(change func(*Identity)) error {
	id := *d.identity.Load()
	if change(&id); id == *d.identity.Load() {
		return nil
	}
	if err := id.write(d.config.Path); err != nil {
		d.config.Fail(err)
		return err
	}
	d.identity.Store(&id)
	return nil
}
