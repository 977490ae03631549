package simdisk

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/picketlock/picket/raft/internal/disk"
)

// links are names in a folder. As a change, which is atomic, nil removes a name.
type links map[string]*inode

func (l links) apply(change links) {
	maps.Copy(l, change)
	maps.DeleteFunc(l, func(_ string, node *inode) bool { return node == nil })
}

// sectorWrite is the part of a write that falls in one sector.
type sectorWrite struct {
	offset int
	data   []byte
}

// onto applies the write, and fills any hole before it with zeros.
func (w sectorWrite) onto(data []byte) []byte {
	data = append(data, make([]byte, max(0, w.offset+len(w.data)-len(data)))...)
	copy(data[w.offset:], w.data)
	return data
}

// inode is a file or, if it has entries, a folder.
type inode struct {
	data, syncedData []byte // syncedData is never changed in place
	unsyncedWrites   []sectorWrite

	entries, syncedEntries links
	unsyncedLinks          []links
}

func newFolder() *inode { return &inode{entries: links{}, syncedEntries: links{}} }

func (n *inode) write(p []byte, offset int) {
	for p = bytes.Clone(p); len(p) > 0; {
		size := min(len(p), disk.SectorSize-offset%disk.SectorSize)
		w := sectorWrite{offset, p[:size]}
		n.data, n.unsyncedWrites = w.onto(n.data), append(n.unsyncedWrites, w)
		p, offset = p[size:], offset+size
	}
}

func (n *inode) link(change links) {
	n.entries.apply(change)
	n.unsyncedLinks = append(n.unsyncedLinks, change)
}

// removeAll removes a folder's files one by one, so a power cut can leave some.
func (n *inode) removeAll(name string) {
	if child := n.entries[name]; child != nil {
		for _, inner := range slices.Sorted(maps.Keys(child.entries)) {
			child.removeAll(inner)
		}
		n.link(links{name: nil})
	}
}

func (n *inode) sync() {
	n.syncedData, n.unsyncedWrites = bytes.Clone(n.data), nil
	n.syncedEntries, n.unsyncedLinks = maps.Clone(n.entries), nil
}

// State is a disk at one moment, with what is synced and what is not.
type State struct{ root *inode }

// Copy returns a State that later changes to the disk leave alone.
func (s State) Copy() State { return State{s.root.clone(map[*inode]*inode{nil: nil})} }

func (n *inode) clone(clones map[*inode]*inode) *inode {
	if c, ok := clones[n]; ok {
		return c
	}
	cloneLinks := func(l links) links {
		l = maps.Clone(l)
		for name, child := range l {
			l[name] = child.clone(clones)
		}
		return l
	}
	c := &inode{data: bytes.Clone(n.data), syncedData: n.syncedData, unsyncedWrites: slices.Clone(n.unsyncedWrites)}
	clones[n] = c
	c.entries, c.syncedEntries = cloneLinks(n.entries), cloneLinks(n.syncedEntries)
	for _, change := range n.unsyncedLinks {
		c.unsyncedLinks = append(c.unsyncedLinks, cloneLinks(change))
	}
	return c
}

// AfterKill returns the disk that a restarted process finds: nothing is lost,
// but what was not synced is still not.
func (s State) AfterKill() *Disk { return &Disk{root: s.Copy().root} }

// AfterPowerCut returns a disk on which each unsynced sector, and each unsynced
// change to a folder, has landed with the given chance.
func (s State) AfterPowerCut(random *rand.Rand, chance float64) *Disk {
	return &Disk{root: s.root.survivor(func() bool { return random.Float64() < chance })}
}

func (n *inode) survivor(landed func() bool) *inode {
	s := &inode{data: bytes.Clone(n.syncedData), entries: maps.Clone(n.syncedEntries)}
	for _, w := range n.unsyncedWrites {
		if landed() {
			s.data = w.onto(s.data)
		}
	}
	for _, change := range n.unsyncedLinks {
		if landed() {
			s.entries.apply(change)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.entries)) {
		s.entries[name] = s.entries[name].survivor(landed)
	}
	s.sync()
	return s
}
