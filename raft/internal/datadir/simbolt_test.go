package datadir

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"

	hraft "github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/raft/internal/disk"
	"github.com/picketlock/picket/raft/internal/logstore"
)

// simBolt stands in for raft-boltdb on a simulated disk, where bbolt cannot map
// its file. It commits as bbolt does: it writes the new content beside the old,
// syncs, writes one sector that points to it, and syncs. Like bbolt, it syncs
// its file at each open, and never its folder.
type simBolt struct {
	logstore.Bolt `json:"-"` // the methods that logstore does not use

	file    disk.File
	pointer [8]byte // the content's offset and size
	Keys    map[string][]byte
	Entries map[uint64]*hraft.Log
}

const simBoltSlot = 8 << 10

func openSimBolt(fsys disk.FS, path string, mayCreate bool) (logstore.Bolt, error) {
	file, err := fsys.Open(path, os.O_RDWR)
	if mayCreate && errors.Is(err, fs.ErrNotExist) {
		file, err = fsys.Create(path)
	}
	if err != nil {
		return nil, disk.MustExist(path, err)
	}
	b := &simBolt{file: file, Keys: map[string][]byte{}, Entries: map[uint64]*hraft.Log{}}
	if _, err := file.ReadAt(b.pointer[:], 0); err == nil && b.offset() > 0 {
		content := make([]byte, binary.LittleEndian.Uint32(b.pointer[4:]))
		must.Get(file.ReadAt(content, b.offset()))
		if err := json.Unmarshal(content, b); err != nil {
			return nil, err
		}
	}
	return b, file.Sync()
}

func (b *simBolt) offset() int64 { return int64(binary.LittleEndian.Uint32(b.pointer[:])) }

func (b *simBolt) commit() error {
	content := must.Get(json.Marshal(b))
	if len(content) > simBoltSlot {
		return errors.New("the simulated bbolt is full")
	}
	offset := uint32(disk.SectorSize)
	if b.offset() == disk.SectorSize {
		offset += simBoltSlot
	}
	binary.LittleEndian.PutUint32(b.pointer[:], offset)
	binary.LittleEndian.PutUint32(b.pointer[4:], uint32(len(content)))
	must.Get(b.file.WriteAt(content, b.offset()))
	if err := b.file.Sync(); err != nil {
		return err
	}
	must.Get(b.file.WriteAt(b.pointer[:], 0))
	return b.file.Sync()
}

func (b *simBolt) Close() error { return b.file.Close() }

func (b *simBolt) Set(key, value []byte) error {
	b.Keys[string(key)] = value
	return b.commit()
}

func (b *simBolt) Get(key []byte) ([]byte, error) {
	if value, ok := b.Keys[string(key)]; ok {
		return value, nil
	}
	return nil, raftboltdb.ErrKeyNotFound
}

func (b *simBolt) bound(pick func([]uint64) uint64) (uint64, error) {
	if len(b.Entries) == 0 {
		return 0, nil
	}
	return pick(slices.Collect(maps.Keys(b.Entries))), nil
}

func (b *simBolt) FirstIndex() (uint64, error) { return b.bound(slices.Min) }
func (b *simBolt) LastIndex() (uint64, error)  { return b.bound(slices.Max) }

func (b *simBolt) GetLog(index uint64, entry *hraft.Log) error {
	if b.Entries[index] == nil {
		return hraft.ErrLogNotFound
	}
	*entry = *b.Entries[index]
	return nil
}

func (b *simBolt) StoreLogs(entries []*hraft.Log) error {
	for _, entry := range entries {
		b.Entries[entry.Index] = entry
	}
	return b.commit()
}

func (b *simBolt) DeleteRange(from, to uint64) error {
	maps.DeleteFunc(b.Entries, func(index uint64, _ *hraft.Log) bool { return from <= index && index <= to })
	return b.commit()
}
