package ops

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const remedy = "empty the folder"

// boltFile reads just enough of a bbolt file to aim at its pages.
type boltFile []byte

func (b boltFile) number(at int) int { return int(binary.LittleEndian.Uint64(b[at:])) }
func (b boltFile) word(at int) int   { return int(binary.LittleEndian.Uint32(b[at:])) }
func (b boltFile) pageSize() int     { return b.word(24) }

// newestMeta returns the offset of the meta page with the later transaction.
func (b boltFile) newestMeta() int {
	if b.number(b.pageSize()+64) > b.number(64) {
		return b.pageSize()
	}
	return 0
}

// lastLeaf returns the offset of the leaf page with the last bucket's last key.
func (b boltFile) lastLeaf() int {
	for id := b.number(b.newestMeta() + 32); ; {
		page := id * b.pageSize()
		last := page + 16*int(binary.LittleEndian.Uint16(b[page+10:]))
		if b[page+8] == 1 { // a branch
			id = b.number(last + 8)
		} else if id = b.number(last + b.word(last+4) + b.word(last+8)); b.word(last) == 0 || id == 0 {
			return page // its last value is no bucket, or an inline one
		}
	}
}

// fileIn returns the first file in a node's folder that matches a pattern.
func fileIn(n *testcluster.Node, pattern string) string {
	return slices.Min(must(filepath.Glob(filepath.Join(n.DataDir, pattern))))
}

type damage struct {
	name, file string
	do         func(t *testing.T, path string)
}

func cutTo(size int64) func(*testing.T, string) {
	return func(t *testing.T, path string) { check(t, os.Truncate(path, size)) }
}

func replacing(old, by string) func(*testing.T, string) {
	return func(t *testing.T, path string) { writeFile(t, path, strings.Replace(readFile(path), old, by, 1)) }
}

func flipping(at func(boltFile) int) func(*testing.T, string) {
	return func(t *testing.T, path string) { flipBit(t, path, at(boltFile(readFile(path)))) }
}

func TestDamagedFolderIsRefusedWithTheFileAndTheRemedy(t *testing.T) {
	t.Parallel()
	migrated := onSample(t, formatOne)
	migrated.Start()
	migrated.WaitReady()
	migrated.WaitLog("the data folder has a new format")
	migrated.Kill()

	inBoth := []damage{
		{"a raised snapshot index", "snapshots/*/meta.json", replacing(`"Index":29`, `"Index":39`)},
		{"a bit in the snapshot", "snapshots/*/state.bin", flipping(func(boltFile) int { return 8 })},
		{"a bit in the newest meta page", "raft.db", flipping(func(b boltFile) int { return b.newestMeta() + 40 })},
		{"a bit in the last leaf's count", "raft.db", flipping(func(b boltFile) int { return b.lastLeaf() + 10 })},
		{"raft.db cut after its meta pages", "raft.db", cutTo(8192)},
		{"raft.db cut to nothing", "raft.db", cutTo(0)},
	}
	inFormat2 := []damage{
		{"a changed vote", "raft.db", func(t *testing.T, path string) {
			writeFile(t, path, strings.ReplaceAll(readFile(path), `"candidate":"n1`, `"candidate":"n3`))
		}},
		{"a changed token floor", "node.json", replacing(`"token_floor": 8`, `"token_floor": 9`)},
		{"a changed manifest", "log/manifest.json", replacing(`"id":1`, `"id":3`)},
		{"a bit in a segment", "log/*.seg", flipping(func(boltFile) int { return 100 })},
		{"a cut segment", "log/*.seg", cutTo(128 << 10)},
		{"a lost segment", "log/*.seg", func(t *testing.T, path string) { check(t, os.Remove(path)) }},
	}
	for i, folder := range []string{formatOne, migrated.DataDir} {
		for _, d := range [][]damage{inBoth, slices.Concat(inBoth, inFormat2)}[i] {
			t.Run(fmt.Sprintf("format %d/%s", i+1, d.name), func(t *testing.T) {
				n := onSample(t, folder)
				path := fileIn(n, d.file)
				d.do(t, path)
				wantRefusal(t, n, "damaged", filepath.Base(path), remedy)
			})
		}
	}
}

// grantMany commits at least count entries, and returns the last grant.
func grantMany(t *testing.T, node *testcluster.Caller, prefix string, count int) (last api.Grant) {
	for i := range count {
		last = acquire(t, node, longClaim(fmt.Sprint(prefix, i)))
	}
	return last
}

func TestLeaderReplacesItsDamagedSnapshotForAFollowerThatNeedsIt(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{Flags: []string{"--snapshot-entries", "200", "--election-timeout", "1s"}})
	leader, follower := c.Leader(), c.Follower()
	held := grantMany(t, leader.Caller, "lock", 200)
	waitMetric(t, leader.Caller, "picket_snapshots_total", func(count float64) bool { return count > 0 })
	flipBit(t, fileIn(leader, "snapshots/*/state.bin"), 100)

	follower.Wipe()
	follower.Start()
	follower.WaitReady()
	wantText(t, leader.Log(), "damaged snapshot", "state.bin")
	operate(t, follower.URL).until(0, "", "member", "lead", follower.Name)
	wantHeld(t, follower.Caller, held)
	leader.Restart()
	leader.WaitReady()
}

func wantStopForDamage(t *testing.T, n *testcluster.Node) {
	t.Helper()
	if code := n.Wait(); code <= 0 {
		t.Errorf("%s exited with code %d", n.Name, code)
	}
	wantText(t, n.Log(), "damaged", ".seg", remedy)
}

func TestLeaderWithADamagedEntryStopsSoThatAFollowerCatchesUp(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{Flags: []string{"--election-timeout", "1s"}})
	leader, follower := c.Leader(), c.Follower()
	follower.Kill()
	// The leader has read the first entries for the follower already, and keeps
	// the latest in memory. The damaged one lies between.
	grantMany(t, leader.Caller, "before", 20)
	held := acquire(t, leader.Caller, longClaim("the damaged entry"))
	grantMany(t, leader.Caller, "after", 130)
	changeInLog(t, leader, "the damaged entry")

	follower.Start()
	wantStopForDamage(t, leader)
	follower.WaitReady()
	wantHeld(t, follower.Caller, held)

	leader.Wipe() // the remedy
	leader.Start()
	leader.WaitReady()
	waitVoters(t, leader.Caller, 3)
}

// hashicorp/raft panics if it cannot read an entry that it is about to apply.
func TestEntryDamagedBeforeItIsAppliedStopsTheNodeWithoutACrash(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	n := c.Leader()
	held := acquire(t, n.Caller, longClaim("the damaged entry"))
	others := c.Others(n)
	for _, other := range others {
		wantHeld(t, other.Caller, held)
	}
	for _, each := range c.Nodes {
		each.Kill()
	}
	n.Start() // alone, it checks its log but applies none of it
	waitState(t, n, "candidate")
	changeInLog(t, n, "the damaged entry")
	for _, other := range others {
		other.Start()
	}
	wantStopForDamage(t, n)
	others[0].WaitReady()
	wantHeld(t, others[0].Caller, held)
}
