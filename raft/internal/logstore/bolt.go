package logstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	hraft "github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/picketlock/picket/internal/boltcheck"
	"github.com/picketlock/picket/raft/internal/disk"
)

// Bolt is raft-boltdb's store. Each call is atomic and durable. It is an
// interface because bbolt maps its file, and so cannot run on a simulated disk.
type Bolt interface {
	hraft.LogStore
	hraft.StableStore
	Close() error
}

const lockTimeout = 200 * time.Millisecond

// OpenBolt checks raft.db and opens it, which locks the data folder against
// other processes. If mayCreate is false, the file must exist.
func OpenBolt(path string, mayCreate bool) (Bolt, error) {
	err := checkBolt(path, mayCreate)
	var db *raftboltdb.BoltStore
	if err == nil {
		err = boltError(path, boltcheck.Guard(func() (err error) {
			db, err = raftboltdb.New(raftboltdb.Options{
				Path: path, MsgpackUseNewTimeFormat: true,
				BoltOptions: &bbolt.Options{Timeout: lockTimeout, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
			})
			return err
		}))
	}
	if err != nil {
		return nil, err
	}
	return db, nil
}

// boltError classifies an error from opening the file: in use, a system error, or damage.
func boltError(path string, err error) error {
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return errors.New("another process is using it: stop that, or give this node a folder of its own")
	case err == nil, errors.As(err, new(*fs.PathError)), errors.As(err, new(syscall.Errno)):
		return err
	}
	return disk.Damaged("%s: %w", path, err)
}

func checkBolt(path string, mayCreate bool) error {
	info, err := os.Stat(path)
	switch {
	case mayCreate && (errors.Is(err, fs.ErrNotExist) || (err == nil && info.Size() == 0)):
		return nil
	case err != nil:
		return disk.MustExist(path, err)
	case info.Size() == 0:
		return disk.Damaged("%s is empty", path)
	}
	err = boltError(path, boltcheck.Guard(func() error { return inspectBolt(path) }))
	// bbolt creates a file with one write of four pages, which a power cut can
	// tear. The first transaction makes the file longer.
	if mayCreate && errors.Is(err, disk.ErrDamaged) && info.Size() <= 4*int64(os.Getpagesize()) {
		return os.Truncate(path, 0)
	}
	return err
}

// inspectBolt opens the file read-only, which reads only its meta pages, and
// keeps writers out during the checks.
func inspectBolt(path string) error {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if err != nil {
		return err
	}
	defer db.Close()
	if err := boltcheck.File(path); err != nil {
		return err
	}
	// A changed name would pass for a log or a vote that was never stored.
	return db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			switch string(name) {
			case "logs":
				return nil
			case "conf":
				return bucket.ForEach(func(key, _ []byte) error {
					if !slices.Contains(boltKeys, string(key)) {
						return fmt.Errorf("it has the unknown key %.40q", key)
					}
					return nil
				})
			}
			return fmt.Errorf("it has the unknown bucket %.40q", name)
		})
	})
}

// guardedBolt turns bbolt's panics into errors, for a file that is damaged
// while it is open. bbolt is left alone after one, since it may hold its locks.
type guardedBolt struct {
	path   string
	db     Bolt
	broken atomic.Pointer[error]
}

func (g *guardedBolt) do(use func(Bolt) error) error {
	if err := g.broken.Load(); err != nil {
		return *err
	}
	err := boltcheck.Guard(func() error { return use(g.db) })
	if errors.Is(err, boltcheck.ErrDamaged) {
		err = disk.Damaged("%s: %w", g.path, err)
		g.broken.Store(new(err))
	}
	return err
}

func (g *guardedBolt) close() error {
	if g.broken.Load() != nil {
		return nil
	}
	return g.do(Bolt.Close)
}

// get returns nil for a key that is not there.
func (g *guardedBolt) get(key string) (value []byte, err error) {
	err = g.do(func(db Bolt) (err error) {
		value, err = db.Get([]byte(key))
		return err
	})
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil, nil
	}
	return value, err
}

func (g *guardedBolt) set(key string, value []byte) error {
	return g.do(func(db Bolt) error { return db.Set([]byte(key), value) })
}

// index calls Bolt.FirstIndex or Bolt.LastIndex.
func (g *guardedBolt) index(method func(Bolt) (uint64, error)) (index uint64, err error) {
	err = g.do(func(db Bolt) (err error) {
		index, err = method(db)
		return err
	})
	return index, err
}
