package seglog

import (
	"encoding/json"
	"path/filepath"

	"github.com/picketlock/picket/raft/internal/disk"
)

const (
	manifestFile  = "manifest.json"
	segmentSuffix = ".seg"
)

// manifest says what must be on disk, so that the loss of any of it shows.
type manifest struct {
	Owner string `json:"owner"`
	// FirstFrame is the number of the first frame in the first segment.
	FirstFrame uint64 `json:"first_frame"`
	// SyncedFrame is a frame that is known to have been synced. There may be
	// later ones.
	SyncedFrame uint64          `json:"synced_frame"`
	Segments    []segmentRecord `json:"segments"`
}

type segmentRecord struct {
	ID   uint64 `json:"id"`
	Size int64  `json:"size"`
}

func (l *Log) manifestPath() string { return filepath.Join(l.options.Dir, manifestFile) }

// record replaces the manifest with one that lists segments.
func (l *Log) record(segments []*segment) error {
	l.mu.RLock()
	m := manifest{Owner: l.options.Owner, FirstFrame: segments[0].firstFrame, SyncedFrame: l.lastFrame}
	l.mu.RUnlock()
	for _, s := range segments {
		m.Segments = append(m.Segments, s.segmentRecord)
	}
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := disk.ReplaceFile(l.options.FS, l.manifestPath(), append(disk.Seal(text), '\n')); err != nil {
		return err
	}
	l.recorded = m
	return nil
}

func (l *Log) readManifest() error {
	path := l.manifestPath()
	text, err := disk.ReadFile(l.options.FS, path)
	if err != nil {
		return disk.MustExist(path, err)
	}
	if err = disk.CheckSeal(text); err == nil {
		err = json.Unmarshal(text, &l.recorded)
	}
	switch {
	case err != nil:
		return disk.Damaged("%s: %w", path, err)
	case l.recorded.Owner != l.options.Owner:
		return disk.Damaged("%s is another node's", path)
	case len(l.recorded.Segments) == 0:
		return disk.Damaged("%s lists no segment", path)
	}
	return nil
}
