package seglog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/picketlock/picket/raft/internal/disk"
)

// Create makes an empty log, in place of whatever its folder holds.
func Create(options Options) (*Log, error) {
	l := newLog(options)
	if err := options.FS.RemoveAll(options.Dir); err != nil {
		return nil, err
	}
	if err := disk.MakeDir(options.FS, options.Dir); err != nil {
		return nil, err
	}
	sectors := max(1, l.options.SegmentSize/firstDivisor/sectorSize)
	if err := l.addSegment(segmentRecord{ID: 1, Size: sectors * sectorSize}); err != nil {
		return nil, err
	}
	l.active, l.tail = l.segments[0], l.segments[0]
	go l.maintain()
	return l, nil
}

// Open checks every byte of a log, and recovers from a crash or a power cut.
// It changes nothing in a log that it refuses.
func Open(options Options) (*Log, error) {
	r := recovery{log: newLog(options)}
	err := r.scan()
	if err == nil {
		err = r.repair()
	}
	if err != nil {
		return nil, errors.Join(err, closeSegments(r.log.segments))
	}
	go r.log.maintain()
	return r.log, nil
}

// recovery rebuilds a Log from its files.
type recovery struct {
	log              *Log
	content, payload []byte // buffers

	lastChange  change
	lastSectors []byte   // of the last whole frame
	torn        *segment // has a torn frame after its whole ones
	tornSize    int
}

func (r *recovery) scan() error {
	l := r.log
	if err := l.readManifest(); err != nil {
		return err
	}
	l.lastFrame = l.recorded.FirstFrame - 1
	for _, record := range l.recorded.Segments {
		s := &segment{segmentRecord: record, path: l.segmentPath(record.ID), firstFrame: l.lastFrame + 1}
		file, err := l.options.FS.Open(s.path, os.O_RDWR)
		if err != nil {
			return disk.MustExist(s.path, err)
		}
		s.file, l.segments = file, append(l.segments, s)
		if err := r.scanSegment(s); err != nil {
			return disk.Damaged("%s: %w", s.path, err)
		}
	}
	if l.tail == nil {
		l.tail = l.segments[0]
	}
	l.active = l.tail
	if l.lastFrame < l.recorded.SyncedFrame {
		return disk.Damaged("%s: the log ends at frame %d, but frame %d had been synced", l.tail.path, l.lastFrame, l.recorded.SyncedFrame)
	}
	if l.index.first != r.lastChange.first {
		return disk.Damaged("%s: log entry %d is in no segment", l.manifestPath(), r.lastChange.first)
	}
	return nil
}

func (r *recovery) scanSegment(s *segment) error {
	size, err := s.file.Size()
	if err != nil {
		return err
	}
	if size != s.Size {
		return fmt.Errorf("it has %d bytes, not %d", size, s.Size)
	}
	r.content = slices.Grow(r.content[:0], int(size))[:size]
	if _, err := s.file.ReadAt(r.content, 0); err != nil {
		return err
	}
	var last []byte
	for s.used < s.Size {
		sectors, err := r.scanFrame(s)
		if err != nil {
			return err
		}
		if sectors == nil {
			break
		}
		last = sectors
	}
	if last != nil {
		r.lastSectors = slices.Clone(last)
	}
	return nil
}

// scanFrame returns the sectors of the next frame in s. If there is no whole
// one it returns nil, having checked that the rest of s is unwritten, but for
// what a power cut may have left of that frame.
func (r *recovery) scanFrame(s *segment) ([]byte, error) {
	l, rest := r.log, r.content[s.used:]
	r.payload = r.payload[:0]
	written, end := 0, 0
	for part := range len(rest) / sectorSize {
		next := sector(rest[part*sectorSize:][:sectorSize])
		if next.unwritten() {
			continue
		}
		err := next.check(l.seed, l.lastFrame+1, part)
		if r.torn != nil || errors.Is(err, errMisplaced) {
			return nil, fmt.Errorf("frame %d is incomplete, yet the log goes on at byte %d", l.lastFrame+1, int(s.used)+part*sectorSize)
		}
		if err != nil {
			return nil, fmt.Errorf("the sector at byte %d: %w", int(s.used)+part*sectorSize, err)
		}
		r.payload = append(r.payload, next[sectorHeader:]...)
		written, end = written+1, (part+1)*sectorSize
		if written == next.parts() {
			return rest[:end], r.addFrame(s, end)
		}
	}
	if written > 0 {
		r.torn, r.tornSize = s, end
	}
	return nil, nil
}

func (r *recovery) addFrame(s *segment, size int) error {
	offset := s.used
	payload, err := trimPayload(r.payload)
	if err == nil {
		r.lastChange, err = r.log.addFrame(s, payload, int64(size))
	}
	if err != nil {
		return fmt.Errorf("the frame at byte %d: %w", offset, err)
	}
	return nil
}

// repair makes the disk hold exactly what scan has read. After a crash of the
// process, scan may have read from the page cache what was never synced.
func (r *recovery) repair() error {
	l := r.log
	if err := l.options.FS.SyncDir(l.options.Dir); err != nil {
		return err
	}
	// The last frame is written again, because Linux marks a page as clean even
	// if its sync failed, and a second sync alone would then skip it.
	if err := l.tail.writeAndSync(r.lastSectors, l.tail.used-int64(len(r.lastSectors))); err != nil {
		return err
	}
	if err := r.eraseTornFrame(); err != nil {
		return err
	}
	return l.removeUnlisted()
}

// eraseTornFrame keeps a torn frame's sectors from mixing with those of the
// frame that takes its number.
func (r *recovery) eraseTornFrame() error {
	if r.torn != nil {
		if _, err := r.torn.file.WriteAt(make([]byte, r.tornSize), r.torn.used); err != nil {
			return err
		}
	}
	// An earlier recovery may have written these zeros, and crashed before its sync.
	l := r.log
	for _, s := range l.segments[slices.Index(l.segments, l.tail):] {
		if err := s.file.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// removeUnlisted removes segments that a crash left half made or half removed.
func (l *Log) removeUnlisted() error {
	names, err := l.options.FS.ReadDir(l.options.Dir)
	for _, name := range names {
		path := filepath.Join(l.options.Dir, name)
		if filepath.Ext(name) == segmentSuffix && !slices.ContainsFunc(l.segments, func(s *segment) bool { return s.path == path }) {
			err = errors.Join(err, l.options.FS.RemoveAll(path))
		}
	}
	return err
}
