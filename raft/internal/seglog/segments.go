package seglog

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/picketlock/picket/raft/internal/disk"
)

const (
	defaultSegmentSize = 8 << 20
	// The first segment is 1/firstDivisor of the full size, so that a new node
	// starts quickly. Each later one is growth times larger, up to the full size.
	firstDivisor = 32
	growth       = 4

	// Zeros are written in small pieces, since the page cache handles a file in
	// units as large as the writes that made it. They are synced in steps, so
	// that a commit never queues behind a whole segment.
	zeroPiece    = 32 << 10
	zeroSyncStep = 1 << 20
)

var zeros [zeroPiece]byte

// segment is one file of the log.
type segment struct {
	segmentRecord
	path       string
	file       disk.File
	used       int64  // bytes of whole frames
	firstFrame uint64 // the number of its first frame; set when it becomes active
}

func (l *Log) segmentPath(id uint64) string {
	return filepath.Join(l.options.Dir, fmt.Sprintf("%010d%s", id, segmentSuffix))
}

func (s *segment) writeAndSync(data []byte, offset int64) error {
	if _, err := s.file.WriteAt(data, offset); err != nil {
		return err
	}
	return s.file.Sync()
}

func closeSegments(segments []*segment) (err error) {
	for _, s := range segments {
		err = errors.Join(err, s.file.Close())
	}
	return err
}

// segmentFor returns the segment for a frame of a size. It waits only if the
// spare is not ready yet, or the frame is larger than the spare.
func (l *Log) segmentFor(size int64) (*segment, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.err == nil && l.active.used+size > l.active.Size {
		l.changed.Broadcast()
		if next := slices.Index(l.segments, l.active) + 1; next < len(l.segments) {
			l.active = l.segments[next]
			l.active.firstFrame = l.lastFrame + 1
		} else {
			l.wantSize = size
			l.changed.Wait()
		}
	}
	l.wantSize = 0
	return l.active, l.err
}

// obsolete counts the oldest segments that recovery no longer needs.
func (l *Log) obsolete() int {
	if len(l.index.entries) > 0 {
		return slices.Index(l.segments, l.index.entries[0].segment)
	}
	return slices.Index(l.segments, l.tail)
}

// maintain removes obsolete segments and prepares the spare, until the log
// stops. No other goroutine changes the list of segments.
func (l *Log) maintain() {
	defer close(l.maintained)
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.err == nil {
		var step func() error
		newest := l.segments[len(l.segments)-1]
		if count := l.obsolete(); count > 0 {
			step = func() error { return l.removeOldest(count) }
		} else if l.active == newest {
			spare := segmentRecord{ID: newest.ID + 1, Size: max(min(newest.Size*growth, l.options.SegmentSize), l.wantSize)}
			step = func() error { return l.addSegment(spare) }
		} else {
			l.changed.Wait()
			continue
		}
		l.mu.Unlock()
		err := step()
		l.mu.Lock()
		if err != nil {
			l.stop(err)
		}
	}
}

// removeOldest takes segments off the manifest before it removes their files.
func (l *Log) removeOldest(count int) error {
	removed, kept := l.segments[:count], l.segments[count:]
	if err := l.record(kept); err != nil {
		return err
	}
	l.setSegments(kept)
	err := closeSegments(removed)
	for _, s := range removed {
		err = errors.Join(err, l.options.FS.RemoveAll(s.path))
	}
	return err
}

// addSegment makes a segment's file durable before the manifest lists it, and
// lists it before any frame goes into it.
func (l *Log) addSegment(record segmentRecord) (err error) {
	s := &segment{segmentRecord: record, path: l.segmentPath(record.ID), firstFrame: 1}
	if s.file, err = l.options.FS.Create(s.path); err != nil {
		return err
	}
	segments := append(slices.Clone(l.segments), s)
	if err = l.fillWithZeros(s); err == nil {
		err = l.options.FS.SyncDir(l.options.Dir)
	}
	if err == nil {
		err = l.record(segments)
	}
	if err != nil {
		s.file.Close()
		return err
	}
	l.setSegments(segments)
	return nil
}

// fillWithZeros writes real zeros. fallocate would leave the blocks marked as
// unwritten, and each commit would then have to journal a change to that mark.
func (l *Log) fillWithZeros(s *segment) error {
	for offset := int64(0); offset < s.Size; {
		n, err := s.file.WriteAt(zeros[:min(zeroPiece, s.Size-offset)], offset)
		if offset += int64(n); err == nil && (offset%zeroSyncStep == 0 || offset == s.Size) {
			err = s.file.Sync()
		}
		if err == nil {
			l.mu.RLock()
			err = l.err // Close need not wait for the rest
			l.mu.RUnlock()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) setSegments(segments []*segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = segments
	l.changed.Broadcast()
}
