package seglog

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/raft/internal/disk"
	"github.com/picketlock/picket/raft/internal/disk/simdisk"
)

// Package logstore tests this log against Raft's expectations, and package
// datadir under power cuts and flipped bits.

const testSegmentSize = 16 * sectorSize

func on(fs disk.FS) Options {
	return Options{FS: fs, Dir: "log", Owner: "n1/test", SegmentSize: testSegmentSize}
}

// appendEntries writes frames of three sectors. Their data is all zeros, so only
// the stamps tell them from unwritten ones.
func appendEntries(l *Log, count int) (err error) {
	for ; count > 0 && err == nil; count-- {
		_, last := l.bounds()
		err = l.StoreLog(&hraft.Log{Index: last + 1, Term: 1, Data: make([]byte, 1200)})
	}
	return err
}

func TestCommitIsOneWriteAndOneSyncWhileTheNextSpareIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := simdisk.New()
		fs := &stuckFS{FS: sim, stuckAt: "0000000005.seg", resume: make(chan struct{})}
		l := must.Get(Create(on(fs)))
		defer l.Close()
		defer close(fs.resume)
		must.Do(t, appendEntries(l, 5))
		synctest.Wait() // segment 3 has room for one frame, and 4 is ready

		var calls []string
		sim.BeforeChange = func(call, _ string, _ simdisk.State) error {
			calls = append(calls, call)
			return nil
		}
		must.Do(t, appendEntries(l, 4))
		synctest.Wait()
		if !slices.Equal(calls, slices.Repeat([]string{"write", "sync"}, 4)) || l.active.ID != 4 {
			t.Errorf("four commits, up to segment %d, made the calls %v", l.active.ID, calls)
		}
	})
}

// stuckFS hangs when one file is created.
type stuckFS struct {
	disk.FS
	stuckAt string
	resume  chan struct{}
}

func (s *stuckFS) Create(path string) (disk.File, error) {
	if filepath.Base(path) == s.stuckAt {
		<-s.resume
	}
	return s.FS.Create(path)
}

func TestCompactionBoundsDiskUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := simdisk.New()
		l := must.Get(Create(on(sim)))
		defer l.Close()
		for round := range uint64(50) {
			must.Do(t, errors.Join(appendEntries(l, 20), l.DeleteRange(0, round*20+18)))
			synctest.Wait()
			// The manifest, two entries and a deletion in up to three segments, and the spare.
			if names := must.Get(sim.ReadDir("log")); len(names) > 5 {
				t.Fatalf("the folder holds %v", names)
			}
		}
	})
}

func TestFailureIsFinal(t *testing.T) {
	for _, failing := range []string{"write", "sync", "create", "rename", "syncdir"} {
		synctest.Test(t, func(t *testing.T) {
			sim := simdisk.New()
			l := must.Get(Create(on(sim)))
			synctest.Wait()
			failed := false
			sim.BeforeChange = func(call, _ string, _ simdisk.State) error {
				if call == failing && !failed {
					failed = true
					return syscall.ENOSPC
				}
				return nil
			}
			if first, second := appendEntries(l, 20), appendEntries(l, 1); !errors.Is(first, syscall.ENOSPC) || !errors.Is(second, syscall.ENOSPC) {
				t.Errorf("after a failed %s, appends gave %v and then %v", failing, first, second)
			}
			_, acknowledged := l.bounds()
			must.Do(t, l.Close())
			l = must.Get(Open(on(sim)))
			defer l.Close()
			if _, last := l.bounds(); last < acknowledged {
				t.Errorf("after a failed %s, the log ends at %d, not %d", failing, last, acknowledged)
			}
		})
	}
}

func TestOnlyTheLastFrameMayBeTorn(t *testing.T) {
	// Segment 2 has frame 1, segment 3 frames 2 to 6, and segment 4 frames 7 and 8.
	const third, fourth, spare = "log/0000000003.seg", "log/0000000004.seg", "log/0000000005.seg"
	var crashed, closed simdisk.State
	synctest.Test(t, func(t *testing.T) {
		sim := simdisk.New()
		l := must.Get(Create(on(sim)))
		for range 8 {
			synctest.Wait()
			must.Do(t, appendEntries(l, 1))
		}
		synctest.Wait()
		crashed = sim.State()
		must.Do(t, l.Close())
		closed = sim.State()
	})
	zero := func(sectors int) []byte { return make([]byte, sectors*sectorSize) }
	otherFrame := must.Get(disk.ReadFile(crashed.AfterKill(), third))[:3*sectorSize]
	for name, c := range map[string]struct {
		state  simdisk.State
		file   string
		sector int64
		data   []byte
		torn   bool
	}{
		"the last frame's first sector":        {crashed, fourth, 3, zero(1), true},
		"its middle sector":                    {crashed, fourth, 4, zero(1), true},
		"its last sector":                      {crashed, fourth, 5, zero(1), true},
		"only the stamp of its last sector":    {crashed, fourth, 5, make([]byte, len(stamp)), false},
		"the same frame after an orderly stop": {closed, fourth, 3, zero(3), false},
		"a sector of the frame before":         {crashed, fourth, 1, zero(1), false},
		"the whole frame before":               {crashed, fourth, 0, zero(3), false},
		"the end of an earlier segment":        {crashed, third, 12, zero(3), false},
		"a misdirected write":                  {crashed, fourth, 3, otherFrame, false},
		"a bit after the last frame":           {crashed, fourth, 9, []byte{1}, false},
		"a bit in the spare":                   {crashed, spare, 2, []byte{1}, false},
	} {
		t.Run(name, func(t *testing.T) {
			sim := c.state.AfterKill()
			must.Get(must.Get(sim.Open(c.file, os.O_RDWR)).WriteAt(c.data, c.sector*sectorSize))
			before := must.Get(disk.ReadFile(sim, c.file))
			l, err := Open(on(sim))
			if !c.torn {
				if !errors.Is(err, disk.ErrDamaged) || !strings.Contains(err.Error(), ".seg") || !bytes.Equal(before, must.Get(disk.ReadFile(sim, c.file))) {
					t.Fatalf("Open gave %v, want a refusal that changes nothing", err)
				}
				return
			}
			must.Do(t, err)
			defer l.Close()
			if _, last := l.bounds(); last != 7 || !bytes.Equal(must.Get(disk.ReadFile(sim, c.file))[3*sectorSize:], zero(13)) {
				t.Errorf("the log ends at %d, want 7 and only zeros after it", last)
			}
		})
	}
}

func TestAnotherNodesLogIsRefused(t *testing.T) {
	options := on(simdisk.New())
	must.Do(t, must.Get(Create(options)).Close())
	options.Owner = "n2/test"
	if _, err := Open(options); !errors.Is(err, disk.ErrDamaged) {
		t.Errorf("Open gave %v", err)
	}
}

func TestChangesThatRaftNeverMakesAreRefused(t *testing.T) {
	l := must.Get(Create(on(simdisk.New())))
	defer l.Close()
	must.Do(t, appendEntries(l, 3))
	for name, err := range map[string]error{
		"an overwrite":         l.StoreLog(&hraft.Log{Index: 3}),
		"a gap within a batch": l.StoreLogs([]*hraft.Log{{Index: 4}, {Index: 6}}),
		"a hole":               l.DeleteRange(2, 2),
	} {
		if first, last := l.bounds(); err == nil || first != 1 || last != 3 {
			t.Errorf("%s gave %v, and left entries %d to %d", name, err, first, last)
		}
	}
}
