package fencing

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/picketlock/picket/internal/testing/must"
)

var (
	sweepCases = flag.Int("sweep.cases", 150, "how many damaged files each damage sweep tries")
	sweepSeed  = flag.Uint64("sweep.seed", 1, "the seed of the damage sweeps")
)

// sampleFences has names of every size, and so records that cross sectors.
func sampleFences(count int) map[string]fence {
	fences := map[string]fence{}
	for i := range uint64(count) {
		fences[fmt.Sprintf("stock/%d%s", i, strings.Repeat("x", int(i*i*i%500)))] = fence{seen: 200 + 2*i, written: 200 + i}
	}
	return fences
}

func format2File(fences map[string]fence) []byte {
	image := newFileImage()
	for _, lock := range slices.Sorted(maps.Keys(fences)) {
		image.set(lock, fences[lock])
	}
	return image.data
}

// format1File writes each fence twice, so that the file's free pages and its
// older meta page lead to lower fences.
func format1File(t *testing.T, fences map[string]fence) []byte {
	path := filepath.Join(t.TempDir(), "fences.db")
	db := must.Get(bolt.Open(path, 0o600, &bolt.Options{NoSync: true}))
	for _, lower := range []uint64{100, 0} {
		for _, lock := range slices.Sorted(maps.Keys(fences)) {
			record := binary.BigEndian.AppendUint64(nil, fences[lock].seen-lower)
			record = binary.BigEndian.AppendUint64(record, fences[lock].written-lower)
			record = binary.BigEndian.AppendUint32(record, crc32.Checksum(append([]byte(lock), record...), castagnoli))
			must.Do(t, db.Update(func(tx *bolt.Tx) error {
				return errors.Join(must.Get(tx.CreateBucketIfNotExists([]byte(metaBucket))).Put([]byte(formatKey), []byte("1")),
					must.Get(tx.CreateBucketIfNotExists([]byte(fenceBucket))).Put([]byte(lock), record))
			}))
		}
	}
	must.Do(t, db.Close())
	return must.Get(os.ReadFile(path))
}

// damage flips a bit, cuts the file short, or zeroes a sector. Half of the flips
// are near the start of a page, where bbolt keeps its structure.
func damage(random *rand.Rand, sound []byte) (data []byte, what string) {
	data, at := bytes.Clone(sound), random.IntN(len(sound))
	switch random.IntN(8) {
	case 0:
		return data[:at], fmt.Sprint("cut at ", at)
	case 1:
		return data[:at/4096*4096], fmt.Sprint("cut at ", at/4096*4096)
	case 2:
		clear(data[at/512*512 : min(at/512*512+512, len(data))])
		return data, fmt.Sprint("zeroed sector ", at/512)
	case 3, 4:
		at = min(at/4096*4096+random.IntN(96), len(data)-1)
	}
	bit := random.IntN(8)
	data[at] ^= 1 << bit
	return data, fmt.Sprintf("flipped bit %d of byte %d", bit, at)
}

func wantFences(t *testing.T, s *fileStore, want map[string]fence, what string) {
	t.Helper()
	for lock, f := range want {
		if got, err := s.load(lock); got != f || err != nil {
			t.Fatalf("%s: the fence of %.20q is %v (%v), want %v", what, lock, got, err, f)
		}
	}
}

// openDamaged reports whether the file was refused. If not, it must be whole.
func openDamaged(t *testing.T, path string, data []byte, want map[string]fence, what string) bool {
	t.Helper()
	must.Do(t, os.WriteFile(path, data, 0o600))
	s, err := openFile(path)
	if err == nil {
		wantFences(t, s, want, what)
		must.Do(t, s.close())
		return false
	}
	if !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), lossRemedy) {
		t.Fatalf("%s: the message lacks the file or the remedy: %v", what, err)
	}
	if !bytes.Equal(data, must.Get(os.ReadFile(path))) || len(must.Get(os.ReadDir(filepath.Dir(path)))) != 1 {
		t.Fatalf("%s: the refused file or its folder was changed", what)
	}
	return true
}

func TestDamageSweepAtStart(t *testing.T) {
	few, many := sampleFences(3), sampleFences(80)
	for name, file := range map[string]struct {
		data   []byte
		fences map[string]fence
	}{
		"format 2":             {format2File(many), many},
		"format 1":             {format1File(t, many), many},
		"format 1, few fences": {format1File(t, few), few}, // which bbolt stores inline
	} {
		t.Run(name, func(t *testing.T) {
			path, random, refused := filepath.Join(t.TempDir(), "fences.db"), rand.New(rand.NewPCG(*sweepSeed, 0)), 0
			if openDamaged(t, path, file.data, file.fences, "no damage") {
				t.Fatal("the sound file was refused")
			}
			for range *sweepCases {
				if data, what := damage(random, file.data); openDamaged(t, path, data, file.fences, what) {
					refused++
				}
			}
			t.Logf("%d cases: %d refused, and the rest were whole", *sweepCases, refused)
		})
	}
}

func TestEveryBitAndEveryCutIsRefused(t *testing.T) {
	sound := format2File(sampleFences(5))
	for at := range sound {
		if _, err := parseFileImage(bytes.Clone(sound[:at])); !errors.Is(err, errDamaged) {
			t.Fatalf("cut at %d: %v", at, err)
		}
		for bit := range 8 {
			data := bytes.Clone(sound)
			data[at] ^= 1 << bit
			if _, err := parseFileImage(data); !errors.Is(err, errDamaged) {
				t.Fatalf("bit %d of byte %d: %v", bit, at, err)
			}
		}
	}
}

func TestNewerFormatIsNotCalledDamage(t *testing.T) {
	image, path := newFileImage(), filepath.Join(t.TempDir(), "fences.db")
	binary.BigEndian.PutUint32(image.data[headerFormat:], fileFormat+1)
	image.sealHeader()
	must.Do(t, os.WriteFile(path, image.data, 0o600))
	if _, err := Open(path); err == nil || errors.Is(err, errDamaged) || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("got %v", err)
	}
}

// captureDefaultLog is for tests that are not parallel.
func captureDefaultLog(t *testing.T) *bytes.Buffer {
	var logged bytes.Buffer
	before := log.Writer()
	log.SetOutput(&logged)
	t.Cleanup(func() { log.SetOutput(before) })
	return &logged
}

// unsynced saves the time of syncs, in tests that simulate no power cut.
type unsynced struct{ diskFile }

func (unsynced) Sync() error { return nil }

func TestDamageSweepWhileRunning(t *testing.T) {
	logged, fences := captureDefaultLog(t), sampleFences(80)
	path, random := filepath.Join(t.TempDir(), "fences.db"), rand.New(rand.NewPCG(*sweepSeed, 0))
	must.Do(t, os.WriteFile(path, format2File(fences), 0o600))
	s := must.Get(openFile(path))
	defer s.close()
	s.file = unsynced{s.file}
	for i := range uint64(*sweepCases) {
		sound := must.Get(os.ReadFile(path))
		data, what := damage(random, sound)
		must.Do(t, os.WriteFile(path, data, 0o600))
		wantFences(t, s, fences, what)
		logged.Reset()
		fences["busy"] = fence{seen: i + 1}
		must.Do(t, s.save("busy", fences["busy"]))
		if !bytes.Equal(must.Get(os.ReadFile(path)), s.image.data) {
			t.Fatalf("%s: the file was not repaired", what)
		}
		if warned := strings.Contains(logged.String(), path); warned == bytes.Equal(data, sound) {
			t.Fatalf("%s: the log has %q", what, logged)
		}
	}
	t.Logf("%d cases: all whole", *sweepCases)
}

func TestLargeFileIsScrubbedBySavesAndAtClose(t *testing.T) {
	captureDefaultLog(t)
	fences, path := sampleFences(1000), filepath.Join(t.TempDir(), "fences.db")
	must.Do(t, os.WriteFile(path, format2File(fences), 0o600))
	s := must.Get(openFile(path))
	flip := func() {
		data := must.Get(os.ReadFile(path))
		data[2*scrubBytes+7] ^= 1
		must.Do(t, os.WriteFile(path, data, 0o600))
	}
	flip()
	for token := range uint64(3) {
		must.Do(t, s.save("busy", fence{seen: token + 1}))
	}
	if !bytes.Equal(must.Get(os.ReadFile(path)), s.image.data) {
		t.Error("three saves did not repair the third part of the file")
	}
	flip()
	must.Do(t, s.close())
	s = must.Get(openFile(path))
	defer s.close()
	wantFences(t, s, fences, "after a close")
}

func TestRemovedOrReplacedFileStopsAllWork(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"removed": os.Remove,
		"replaced": func(path string) error {
			return errors.Join(os.WriteFile(path+".old", newFileImage().data, 0o600), os.Rename(path+".old", path))
		},
	} {
		path := filepath.Join(t.TempDir(), "fences.db")
		guard, ran := must.Get(Open(path)), 0
		work := func() error { ran++; return nil }
		must.Do(t, guard.Write(t.Context(), "a", 200, work))
		must.Do(t, spoil(path))
		for _, err := range []error{guard.Write(t.Context(), "a", 200, work), guard.Write(t.Context(), "a", 201, work), guard.Close()} {
			if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), lossRemedy) || ran != 1 {
				t.Errorf("%s: got %v, and the work ran %d times", name, err, ran)
			}
		}
	}
}
