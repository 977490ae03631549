package fencing

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
)

const sectorBytes = 512

// volatileDisk keeps every version of the file since the last sync.
type volatileDisk struct {
	versions [][]byte // the first is durable, and the last is current
	syncs    int
	skipSync func(n int) bool // plants a missing sync
	changed  func()
}

func (d *volatileDisk) current() []byte { return d.versions[len(d.versions)-1] }

func (d *volatileDisk) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(d.current()).ReadAt(p, offset)
}

func (d *volatileDisk) WriteAt(p []byte, offset int64) (int, error) {
	next := make([]byte, max(len(d.current()), int(offset)+len(p)))
	copy(next, d.current())
	copy(next[offset:], p)
	d.versions = append(d.versions, next)
	d.changed()
	return len(p), nil
}

func (d *volatileDisk) Sync() error {
	if d.syncs++; !d.skipSync(d.syncs) {
		d.versions = [][]byte{d.current()}
	}
	d.changed()
	return nil
}

func (*volatileDisk) Truncate(int64) error { return errors.ErrUnsupported }
func (*volatileDisk) Close() error         { return nil }

// afterPowerCut takes the length, and each sector, from any unsynced version.
// Bytes that were never written are random.
func (d *volatileDisk) afterPowerCut(random *rand.Rand) []byte {
	pick := func() []byte { return d.versions[random.IntN(len(d.versions))] }
	data := make([]byte, len(pick()))
	for i := len(d.versions[0]); i < len(data); i++ {
		data[i] = byte(random.Uint32())
	}
	for at := 0; at < len(data); at += sectorBytes {
		if version := pick(); at < len(version) {
			copy(data[at:min(at+sectorBytes, len(data))], version[at:])
		}
	}
	return data
}

// cutPower cuts the power after every write and sync of a run of commits, and
// returns the first refusal or lost fence.
func cutPower(t *testing.T, skipSync func(n int) bool) (fault error) {
	s := must.Get(openFile(filepath.Join(t.TempDir(), "fences.db")))
	defer s.file.Close()
	random, acknowledged := rand.New(rand.NewPCG(*sweepSeed, 0)), map[string]fence{}
	disk := &volatileDisk{versions: [][]byte{bytes.Clone(s.image.data)}, skipSync: skipSync}
	disk.changed = func() {
		for i := 0; i < 8 && fault == nil; i++ {
			var image *fileImage
			if image, fault = parseFileImage(disk.afterPowerCut(random)); fault != nil {
				return
			}
			for lock, want := range acknowledged {
				if got := image.get(lock); got.seen < want.seen || got.written < want.written {
					fault = fmt.Errorf("the fence of %.20q fell from %v to %v", lock, want, got)
				}
			}
		}
	}
	s.file = disk
	for token := range uint64(60) {
		fences := map[string]fence{}
		for range 1 + random.IntN(4) {
			n := random.IntN(25)
			fences[fmt.Sprint(n, strings.Repeat("x", 20*n))] = fence{seen: token + 1, written: token}
		}
		must.Do(t, s.commit(fences))
		maps.Copy(acknowledged, fences)
		disk.changed()
	}
	return fault
}

func TestPowerCutLosesNoFenceAndStopsNothing(t *testing.T) {
	must.Do(t, cutPower(t, func(int) bool { return false }))
}

func TestPowerCutFindsAMissingSync(t *testing.T) {
	if err := cutPower(t, func(n int) bool { return n == 1 }); !errors.Is(err, errDamaged) {
		t.Errorf("with no sync between new records and the header: %v", err)
	}
	if err := cutPower(t, func(n int) bool { return n > 70 }); err == nil {
		t.Error("no fault with the later syncs missing")
	}
}

func TestTornAppendIsDroppedAtStart(t *testing.T) {
	fences, path := sampleFences(3), filepath.Join(t.TempDir(), "fences.db")
	sound := format2File(fences)
	must.Do(t, os.WriteFile(path, append(bytes.Clone(sound), bytes.Repeat([]byte{1}, 700)...), 0o600))
	s := must.Get(openFile(path))
	defer s.close()
	wantFences(t, s, fences, "after a torn append")
	if !bytes.Equal(must.Get(os.ReadFile(path)), sound) {
		t.Error("the torn bytes are still in the file")
	}
}

type failingSync struct {
	diskFile
	failed atomic.Bool
}

func (f *failingSync) Sync() error {
	if f.failed.Swap(true) {
		return nil // as Linux does, having dropped the pages
	}
	return syscall.EIO
}

func TestFailedSyncIsNotRetried(t *testing.T) {
	guard := must.Get(Open(filepath.Join(t.TempDir(), "fences.db")))
	defer guard.Close()
	s := guard.store.(*fileStore)
	s.file = &failingSync{diskFile: s.file}
	for range 2 {
		if err := guard.Write(t.Context(), "a", 1, func() error { return nil }); !errors.Is(err, syscall.EIO) || !strings.Contains(err.Error(), s.path) {
			t.Errorf("got %v, want the disk's error and the file", err)
		}
	}
}

func TestConcurrentSavesAllReachTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fences.db")
	s := must.Get(openFile(path))
	defer s.close()
	var savers sync.WaitGroup
	for lock := range sampleFences(32) {
		savers.Go(func() {
			for token := range uint64(5) {
				want := fence{seen: token + 1}
				if err := s.save(lock, want); err != nil {
					t.Error(err)
				}
				s.committing <- struct{}{} // no write during the read
				if got := must.Get(parseFileImage(must.Get(os.ReadFile(path)))).get(lock); got != want {
					t.Errorf("the file has %v after a save of %v", got, want)
				}
				<-s.committing
			}
		})
	}
	savers.Wait()
}
