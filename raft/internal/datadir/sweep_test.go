package datadir

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/raft/internal/disk"
	"github.com/picketlock/picket/raft/internal/logstore"
)

var (
	sweepCases = flag.Int("sweep-cases", 150, "damage each sample folder this many `times`")
	sweepSeed  = flag.Uint64("sweep-seed", 1, "the `seed` that picks the damage")
)

// releasedFolder was written by the program that had format 1 alone.
const releasedFolder = "../../../test/ops/testdata/format-1"

// files is a folder's content, by path within it.
type files map[string][]byte

func filesIn(t *testing.T, dir string) files {
	all := files{}
	must.Do(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[path], err = os.ReadFile(filepath.Join(dir, path))
		}
		return err
	}))
	return all
}

func (f files) writeTo(t *testing.T, dir string) {
	must.Do(t, os.RemoveAll(dir))
	for path, data := range f {
		path = filepath.Join(dir, path)
		must.Do(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
	}
}

// openReal opens real files, with segments small enough that a sample has several.
func openReal(dir string) (*Dir, error) {
	return openOn(medium{fs: disk.OS{}, openBolt: logstore.OpenBolt, segmentSize: 16 << 10}, testConfig(dir))
}

func start(dir string) (contents, error) {
	d, err := openReal(dir)
	if err != nil {
		return contents{}, err
	}
	defer d.Close()
	return read(d)
}

// migratedSample migrates the released folder and uses it further. The manifest
// is the one from before the last frames, as a node that was killed leaves it.
func migratedSample(t *testing.T) files {
	dir := filepath.Join(t.TempDir(), "data")
	filesIn(t, releasedFolder).writeTo(t, dir)
	before := must.Get(start(dir))
	synctest.Test(t, func(t *testing.T) {
		d := must.Get(openReal(dir))
		must.Do(t, d.Upgrade(t.Context()))
		if after := must.Get(read(d)); after != before {
			t.Fatalf("the migration turned %+v into %+v", before, after)
		}
		must.Do(t, errors.Join(setTerm(d, 9), vote(d, "n2")))
		for size := range 20 {
			must.Do(t, appendEntries(d, 101*size, 40))
			synctest.Wait() // for the spare segment, so that the sample is the same each time
		}
		last := must.Get(d.Log.LastIndex())
		must.Do(t, errors.Join(d.Log.DeleteRange(last-2, last), appendEntries(d, 1501), appendEntries(d, 900)))
		synctest.Wait()
		must.Do(t, d.Close())
	})

	const manifest = "log/manifest.json"
	sample := filesIn(t, dir)
	members, _, _ := bytes.Cut(sample[manifest], []byte(`,"checksum"`))
	sample[manifest] = append(disk.Seal(syncedFrame.ReplaceAll(append(members, '}'), []byte(`"synced_frame":1`))), '\n')
	return sample
}

var syncedFrame = regexp.MustCompile(`"synced_frame":\d+`)

// damage returns a changed copy of a file, or nil to remove it. Most of a
// segment or a page is zeros, so half of the flips aim at the other bytes.
func damage(random *rand.Rand, round int, sound []byte) (kind string, at int, data []byte) {
	at = random.IntN(len(sound))
	switch {
	case round == 0:
		return "removed", 0, nil
	case round == 1:
		return "cut", 0, []byte{}
	case round%5 == 2:
		return "cut", at, sound[:at]
	}
	for try := 0; round%2 == 0 && sound[at] == 0 && try < 1000; try++ {
		at = random.IntN(len(sound))
	}
	data = bytes.Clone(sound)
	data[at] ^= 1 << random.IntN(8)
	return "flipped", at, data
}

// sweep damages each file in turn. The node must refuse, with the file's name
// and the remedy, or find what it had. same says which differences do not count.
func sweep(t *testing.T, sample files, same func(found, want contents) bool) {
	dir, random := filepath.Join(t.TempDir(), "data"), rand.New(rand.NewPCG(*sweepSeed, 0))
	sample.writeTo(t, dir)
	want := must.Get(start(dir))
	paths, outcomes := slices.Sorted(maps.Keys(sample)), map[string]int{}
	for i := range *sweepCases {
		path, damaged := paths[i%len(paths)], maps.Clone(sample)
		kind, at, data := damage(random, i/len(paths), sample[path])
		if damaged[path] = data; data == nil {
			delete(damaged, path)
		}
		damaged.writeTo(t, dir)
		found, err := start(dir)
		switch message := fmt.Sprint(err); {
		case err == nil && found == want:
			outcomes[kind+", whole"]++
		case err == nil && same(found, want):
			outcomes[kind+", unnoticed in "+path]++
		case err == nil:
			t.Errorf("%s %s at byte %d: the node found %+v, want %+v", path, kind, at, found, want)
		case !strings.Contains(message, filepath.Base(path)) || !strings.Contains(message, "empty the folder"):
			t.Errorf("%s %s at byte %d: the message lacks the file or the remedy: %s", path, kind, at, message)
		default:
			outcomes[kind+", refused"]++
		}
	}
	t.Logf("%d cases in %v: %v", *sweepCases, paths, outcomes)
}

func TestSweepOfFormat2(t *testing.T) {
	t.Parallel()
	sweep(t, migratedSample(t), func(contents, contents) bool { return false })
}

// Format 1 has no checksum on the values in node.json, the term, the vote or a
// snapshot's ConfigurationIndex. The log and the snapshot's state must be whole.
func TestSweepOfFormat1(t *testing.T) {
	t.Parallel()
	membersIndex := regexp.MustCompile(`ConfigurationIndex:\d+`)
	sweep(t, filesIn(t, releasedFolder), func(found, want contents) bool {
		return found.log == want.log && membersIndex.ReplaceAllString(found.snapshot, "") == membersIndex.ReplaceAllString(want.snapshot, "")
	})
}
