package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync/atomic"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/disk"
)

// boltLog is the log of format 1: raft-boltdb's, with a checksum in each
// entry's Extensions.
type boltLog struct {
	bolt *guardedBolt
	// The bounds are kept in memory. If damage lowered the file's last index,
	// the next append would look like a gap, and the whole log would be dropped.
	first, last atomic.Uint64
}

func openBoltLog(bolt *guardedBolt) (*boltLog, error) {
	first, errFirst := bolt.index(Bolt.FirstIndex)
	last, errLast := bolt.index(Bolt.LastIndex)
	l := &boltLog{bolt: bolt}
	l.first.Store(first)
	l.last.Store(last)
	return l, errors.Join(errFirst, errLast)
}

func (l *boltLog) FirstIndex() (uint64, error) { return l.first.Load(), nil }
func (l *boltLog) LastIndex() (uint64, error)  { return l.last.Load(), nil }

func (l *boltLog) GetLog(index uint64, entry *hraft.Log) error {
	*entry = hraft.Log{}
	err := l.bolt.do(func(db Bolt) error { return db.GetLog(index, entry) })
	if err == nil && (entry.Index != index || !bytes.Equal(entry.Extensions, checksum(entry))) {
		err = disk.ErrChecksum
	}
	entry.Extensions = nil
	if err == nil || errors.Is(err, hraft.ErrLogNotFound) || errors.Is(err, disk.ErrDamaged) {
		return err
	}
	return disk.Damaged("%s: log entry %d: %w", l.bolt.path, index, err)
}

func (l *boltLog) StoreLog(entry *hraft.Log) error { return l.StoreLogs([]*hraft.Log{entry}) }

func (l *boltLog) StoreLogs(entries []*hraft.Log) error {
	sealed := make([]*hraft.Log, len(entries))
	for i, entry := range entries {
		sealed[i] = new(*entry)
		sealed[i].Extensions = checksum(entry)
	}
	if err := l.bolt.do(func(db Bolt) error { return db.StoreLogs(sealed) }); err != nil {
		return err
	}
	l.first.CompareAndSwap(0, entries[0].Index)
	l.last.Store(entries[len(entries)-1].Index)
	return nil
}

func (l *boltLog) DeleteRange(from, to uint64) error {
	if err := l.bolt.do(func(db Bolt) error { return db.DeleteRange(from, to) }); err != nil {
		return err
	}
	stored, err := openBoltLog(l.bolt)
	if err != nil {
		return err
	}
	l.first.Store(stored.first.Load())
	if last := l.last.Load(); from <= last && last <= to {
		l.last.Store(stored.last.Load())
	}
	return nil
}

// checksum covers what the state machine's own cannot: the entry's place and
// term, and the entries that change the members.
func checksum(entry *hraft.Log) []byte {
	head := binary.LittleEndian.AppendUint64([]byte{byte(entry.Type)}, entry.Index)
	head = binary.LittleEndian.AppendUint64(head, entry.Term)
	return binary.LittleEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(head, disk.Castagnoli), disk.Castagnoli, entry.Data))
}
