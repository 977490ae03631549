// Package simdisk is a disk.FS in memory whose power a test can cut.
//
// It keeps two views of every file and folder: what a running process sees,
// and what has been synced, with the list of changes between them. A power cut
// starts from the synced view and applies a random part of those changes, so
// writes are dropped, torn at sector boundaries, and reordered.
package simdisk

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/picketlock/picket/raft/internal/disk"
)

// Disk is a simulated file system. Set its hooks before it is used.
type Disk struct {
	// BeforeChange sees the disk before each write, sync, or change to a
	// folder. It must not call the Disk's methods. Its error fails the call.
	BeforeChange func(call, path string, state State) error
	// SkipSync plants a bug: a sync for which it reports true does nothing.
	SkipSync func(path string) bool

	mu   sync.Mutex
	root *inode
}

var _ disk.FS = (*Disk)(nil)

// New returns an empty disk.
func New() *Disk { return &Disk{root: newFolder()} }

// State returns a copy of the disk as it is now.
func (d *Disk) State() State {
	d.mu.Lock()
	defer d.mu.Unlock()
	return State{d.root}.Copy()
}

func (d *Disk) find(path string) *inode {
	node := d.root
	for name := range strings.SplitSeq(filepath.ToSlash(filepath.Clean(path)), "/") {
		if name != "" && name != "." && node != nil {
			node = node.entries[name]
		}
	}
	return node
}

// change runs apply with the disk locked, unless the hook fails the call.
func (d *Disk) change(call, path string, apply func() error) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.BeforeChange != nil {
		err = d.BeforeChange(call, path, State{d.root})
	}
	if err == nil {
		err = apply()
	}
	if err != nil {
		return &fs.PathError{Op: call, Path: path, Err: err}
	}
	return nil
}

// changeFolder is change for a call that alters the folder that holds path.
func (d *Disk) changeFolder(call, path string, apply func(parent *inode, name string) error) error {
	return d.change(call, path, func() error {
		parent := d.find(filepath.Dir(path))
		if parent == nil {
			return fs.ErrNotExist
		}
		return apply(parent, filepath.Base(path))
	})
}

func (d *Disk) sync(path string, node *inode) error {
	if node == nil {
		return fs.ErrNotExist
	}
	if d.SkipSync == nil || !d.SkipSync(path) {
		node.sync()
	}
	return nil
}

func (d *Disk) Create(path string) (disk.File, error) {
	created := &file{disk: d, path: path, node: new(inode)}
	return created, d.changeFolder("create", path, func(parent *inode, name string) error {
		parent.link(links{name: created.node})
		return nil
	})
}

func (d *Disk) Open(path string, _ int) (disk.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	node := d.find(path)
	if node == nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	return &file{disk: d, path: path, node: node}, nil
}

func (d *Disk) Mkdir(path string) error {
	return d.changeFolder("mkdir", path, func(parent *inode, name string) error {
		if parent.entries[name] != nil {
			return fs.ErrExist
		}
		parent.link(links{name: newFolder()})
		return nil
	})
}

func (d *Disk) ReadDir(path string) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	node := d.find(path)
	if node == nil {
		return nil, &fs.PathError{Op: "readdir", Path: path, Err: fs.ErrNotExist}
	}
	return slices.Sorted(maps.Keys(node.entries)), nil
}

func (d *Disk) Rename(from, to string) error {
	return d.changeFolder("rename", from, func(parent *inode, name string) error {
		if parent.entries[name] == nil {
			return fs.ErrNotExist
		}
		parent.link(links{name: nil, filepath.Base(to): parent.entries[name]})
		return nil
	})
}

func (d *Disk) RemoveAll(path string) error {
	return d.changeFolder("remove", path, func(parent *inode, name string) error {
		parent.removeAll(name)
		return nil
	})
}

func (d *Disk) SyncDir(path string) error {
	return d.change("syncdir", path, func() error { return d.sync(path, d.find(path)) })
}
