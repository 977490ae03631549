// Package seglog is a Raft log that costs one write and one fdatasync a commit.
//
// The log is a sequence of segment files. Each is filled with zeros and synced
// before it is used, so a write changes no file system metadata, and a file
// that was cut short shows by its size. The manifest lists the segments that
// must exist. A background goroutine keeps one spare segment ready and removes
// those that hold no live entry, so a commit waits for neither.
//
// Every change, be it an append or a deletion, is one frame, written after the
// last frame and synced before the next. Nothing acknowledged is overwritten,
// so a change is atomic: it happened if its frame is whole.
//
// A frame is a whole number of sectors, and each sector has a stamp and a
// checksum. That is what tells a power cut from damage. A power cut can affect
// only the last frame, and only by leaving some of its sectors all zero; that
// frame was never acknowledged, and Open erases it. Open refuses anything else.
package seglog

import (
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/disk"
)

// Options describe a log.
type Options struct {
	FS  disk.FS
	Dir string
	// Owner is the node's id. It seeds the checksums, so that another node's
	// files do not pass for this one's.
	Owner string
	// SegmentSize is the size that segments grow to. Zero means 8 MiB.
	SegmentSize int64
}

// Log is an hraft.LogStore. It keeps an entry's index, term, type and data.
//
// It must not become an hraft.MonotonicLogStore: Raft would then delete the
// whole log on any snapshot from the leader, even on a late copy.
type Log struct {
	options Options
	seed    uint32

	writing sync.Mutex // held for a whole change, sync included
	encoder encoder    // guarded by writing

	mu        sync.RWMutex // never held during a write or a sync
	changed   *sync.Cond   // on mu: segments, active, wantSize, index or err changed
	index     index
	segments  []*segment // as in the manifest, oldest first
	active    *segment   // takes the next frame, if that fits
	tail      *segment   // has the last synced frame, which says where the log begins and ends
	lastFrame uint64     // the number of that frame
	wantSize  int64      // of a frame that waits for a segment
	err       error      // why the log takes no more changes

	recorded   manifest // the one on disk; used by maintain alone while it runs
	maintained chan struct{}
}

var (
	_ hraft.LogStore = (*Log)(nil)

	errClosed = errors.New("the log is closed")
)

func newLog(options Options) *Log {
	if options.SegmentSize == 0 {
		options.SegmentSize = defaultSegmentSize
	}
	l := &Log{options: options, seed: crc32.Checksum([]byte(options.Owner), disk.Castagnoli), maintained: make(chan struct{})}
	l.changed = sync.NewCond(&l.mu)
	return l
}

func (l *Log) bounds() (first, last uint64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.index.bounds()
}

// FirstIndex returns 0 if the log is empty.
func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.bounds()
	return first, nil
}

// LastIndex returns 0 if the log is empty.
func (l *Log) LastIndex() (uint64, error) {
	_, last := l.bounds()
	return last, nil
}

// GetLog reads an entry from its file, and checks the sectors that it lies in.
func (l *Log) GetLog(index uint64, entry *hraft.Log) error {
	l.mu.RLock()
	defer l.mu.RUnlock() // keeps the segment open
	at, ok := l.index.find(index)
	if !ok {
		return hraft.ErrLogNotFound
	}
	record, err := at.read(l.seed)
	if err != nil {
		return disk.Damaged("%s: log entry %d: %w", at.segment.path, index, err)
	}
	*entry = decodeEntry(index, record)
	return nil
}

// StoreLog is StoreLogs for one entry.
func (l *Log) StoreLog(entry *hraft.Log) error { return l.StoreLogs([]*hraft.Log{entry}) }

// StoreLogs appends consecutive entries, all or none. If they leave a gap after
// the last entry, they replace the whole log.
func (l *Log) StoreLogs(entries []*hraft.Log) error {
	if len(entries) == 0 {
		return nil
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	first, last := l.bounds()
	from := entries[0].Index
	for i, entry := range entries {
		if entry.Index <= last || entry.Index != from+uint64(i) {
			return fmt.Errorf("entry %d is out of order in a log that ends at %d", entry.Index, last)
		}
	}
	if last == 0 || from > last+1 {
		first = from
	}
	return l.commit(change{first: first, from: from}, entries)
}

// DeleteRange deletes the start of the log, its end, or all of it.
func (l *Log) DeleteRange(from, to uint64) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	first, last := l.bounds()
	from, to = max(from, first), min(to, last)
	switch {
	case last == 0 || from > to:
		return nil
	case from == first:
		return l.commit(change{first: to + 1, from: last + 1}, nil)
	case to == last:
		return l.commit(change{first: first, from: from}, nil)
	}
	return fmt.Errorf("cannot delete entries %d to %d from the middle of the log", from, to)
}

// commit writes and syncs one frame, and only then shows it to readers.
func (l *Log) commit(c change, entries []*hraft.Log) error {
	number := l.lastFrame + 1
	payload, sectors := l.encoder.encode(l.seed, number, c, entries)
	s, err := l.segmentFor(int64(len(sectors)))
	if err != nil {
		return err
	}
	err = s.writeAndSync(sectors, s.used)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		_, err = l.addFrame(s, payload, int64(len(sectors)))
	}
	if err != nil {
		// After a failed sync nobody knows what the file holds.
		l.stop(err)
	} else if l.obsolete() > 0 {
		l.changed.Broadcast()
	}
	return err
}

// addFrame takes note of the whole frame that lies at the end of s.
func (l *Log) addFrame(s *segment, payload []byte, size int64) (change, error) {
	c, err := l.index.apply(payload, location{segment: s, frame: l.lastFrame + 1, frameOffset: s.used})
	l.lastFrame++
	l.tail = s
	s.used += size
	return c, err
}

// stop refuses all later changes. The caller holds mu.
func (l *Log) stop(err error) {
	if l.err == nil {
		l.err = err
	}
	l.changed.Broadcast()
}

// Close records the last frame's number, so that after an orderly stop not even
// the loss of that frame can pass for a power cut.
func (l *Log) Close() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	sound := l.err == nil
	l.stop(errClosed)
	l.mu.Unlock()
	<-l.maintained

	var err error
	if sound && l.recorded.SyncedFrame != l.lastFrame {
		err = l.record(l.segments)
	}
	return errors.Join(err, closeSegments(l.segments))
}
