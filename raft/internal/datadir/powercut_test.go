package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/raft/internal/disk"
	"github.com/picketlock/picket/raft/internal/disk/simdisk"
	"github.com/picketlock/picket/raft/internal/logstore"
)

const simPath = "/picket"

func openSim(sim *simdisk.Disk, config Config) (*Dir, error) {
	return openOn(medium{
		fs: sim, segmentSize: 8 * disk.SectorSize,
		openBolt: func(path string, mayCreate bool) (logstore.Bolt, error) { return openSimBolt(sim, path, mayCreate) },
	}, config)
}

// moment is a disk just before one call, with what a node may find on it after
// a crash: what it had acknowledged, or the result of the change in progress.
type moment struct {
	name     string
	state    simdisk.State
	allowed  []contents
	migrated bool // Upgrade had returned
}

// recorder notes a moment before each call that changes a disk, and after each
// change that the folder acknowledges.
type recorder struct {
	sim *simdisk.Disk
	dir *Dir

	mu       sync.Mutex
	allowed  []contents
	migrated bool
	moments  []moment
}

func record(sim *simdisk.Disk, allowed []contents, migrated bool) *recorder {
	r := &recorder{sim: sim, allowed: allowed, migrated: migrated}
	sim.BeforeChange = func(call, path string, state simdisk.State) error {
		r.note(fmt.Sprintf("before %s %s", call, path), state.Copy())
		return nil
	}
	return r
}

func (r *recorder) note(name string, state simdisk.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.moments = append(r.moments, moment{name, state, r.allowed, r.migrated})
}

// acknowledge makes what the folder shows the only thing that it may show after
// a crash. The moments from since on may show it as well as what they had.
func (r *recorder) acknowledge(since int) contents {
	shown := must.Get(read(r.dir))
	r.mu.Lock()
	for i := since; i < len(r.moments); i++ {
		r.moments[i].allowed = append(slices.Clone(r.moments[i].allowed), shown)
	}
	r.allowed, r.migrated = []contents{shown}, r.dir.Identity().migrated()
	r.mu.Unlock()
	r.note("after an acknowledgement", r.sim.State())
	synctest.Wait() // for the next spare segment, so that a run can be repeated
	return shown
}

// change runs one change that must be atomic.
func (r *recorder) change(do func(*Dir) error) error {
	r.mu.Lock()
	since := len(r.moments)
	r.mu.Unlock()
	err := do(r.dir)
	r.acknowledge(since)
	return err
}

func joinCluster(d *Dir) error { return d.UpdateIdentity(func(id *Identity) { id.Cluster = "c" }) }

// live takes a folder through a node's life, and returns each moment of it.
func live(t *testing.T, skipSync func(string) bool) []moment {
	sim := simdisk.New()
	sim.SkipSync = skipSync
	r := record(sim, []contents{nothing}, false)
	change := func(do func(*Dir) error) { must.Do(t, r.change(do)) }
	add := func(sizes ...int) { change(func(d *Dir) error { return appendEntries(d, sizes...) }) }
	last := func() uint64 { return must.Get(r.dir.Log.LastIndex()) }
	elect := func(term uint64) {
		change(func(d *Dir) error { return setTerm(d, term) })
		change(func(d *Dir) error { return vote(d, fmt.Sprint("n", term%3)) })
	}
	truncate := func(count uint64) { change(func(d *Dir) error { return d.Log.DeleteRange(last()-count+1, last()) }) }
	snapshot := func(index uint64) { change(func(d *Dir) error { return takeSnapshot(d, index) }) }
	compact := func(to uint64) { change(func(d *Dir) error { return d.Log.DeleteRange(0, to) }) }

	config := testConfig(simPath)
	config.AfterStep = func(step string) {
		if step == "marked" || step == "copied" || step == "snapshot" { // Raft goes on meanwhile
			term, _ := r.dir.Log.Terms()
			elect(term + 1)
			add(100)
		}
	}
	r.dir = must.Get(openSim(sim, config))
	change(joinCluster)
	elect(1)
	add(50, 600)
	add(21, 30, 40)
	truncate(1)
	snapshot(2)
	compact(1)
	change(func(d *Dir) error { return d.UpdateIdentity(func(id *Identity) { id.Joined = true }) })

	must.Do(t, r.dir.Upgrade(t.Context()))
	change(func(*Dir) error { return nil })
	add(1500)
	add(1201, 30)
	add(10)
	elect(7)
	truncate(4) // back into an earlier segment
	add(900, 900)
	add(5000) // larger than a segment
	add(701)
	snapshot(last() - 1)
	compact(last() - 2)
	add(1000)
	snapshot(last() + 100) // from the leader, so the log has a gap
	compact(last())
	add(1100)
	must.Do(t, r.dir.Close())
	r.note("after Close", sim.State())
	return r.moments
}

// crasher restarts a node from moments, and checks what it finds.
type crasher struct {
	random   *rand.Rand
	skipSync func(string) bool
	// twice picks the moments whose recovery is itself cut, which takes most of the time.
	twice    func(moment) bool
	restarts int
}

// crash cuts the power at m three times, with different writes lost. If twice
// picks m, it then kills just the process, and cuts the power a fourth time.
// After each of those it cuts the power at every moment of the recovery, and of
// the next append.
func (c *crasher) crash(m moment) error {
	for _, chance := range []float64{0, 0.5, 0.8} {
		if _, err := c.restart(m, m.state.AfterPowerCut(c.random, chance), false); err != nil {
			return fmt.Errorf("a power cut %s: %w", m.name, err)
		}
	}
	if !c.twice(m) {
		return nil
	}
	for _, sim := range []*simdisk.Disk{m.state.AfterKill(), m.state.AfterPowerCut(c.random, 0.5)} {
		later, err := c.restart(m, sim, true)
		if err != nil {
			return fmt.Errorf("a crash %s: %w", m.name, err)
		}
		for _, second := range later {
			if _, err := c.restart(second, second.state.AfterPowerCut(c.random, 0.5), false); err != nil {
				return fmt.Errorf("a crash %s, and then a power cut %s: %w", m.name, second.name, err)
			}
		}
	}
	return nil
}

// restart opens the folder. With goOn it appends too, and returns the moments.
func (c *crasher) restart(m moment, sim *simdisk.Disk, goOn bool) (later []moment, err error) {
	c.restarts++
	if err := checkFormat(m, sim); err != nil {
		return nil, err
	}
	sim.SkipSync = c.skipSync
	var r *recorder
	if goOn {
		r = record(sim, m.allowed, m.migrated)
	}
	d, err := openSim(sim, testConfig(simPath))
	if err != nil {
		return nil, err
	}
	defer d.Close()
	found, err := read(d)
	if err == nil && !slices.Contains(m.allowed, found) {
		err = fmt.Errorf("the node found %+v, want one of %+v", found, m.allowed)
	}
	if err != nil || !goOn {
		return nil, err
	}
	r.dir = d
	r.acknowledge(1 << 30) // what the node has read, it may tell a leader
	err = r.change(func(d *Dir) error {
		if d.Identity().Cluster == "" {
			return joinCluster(d)
		}
		return appendEntries(d, 800)
	})
	return slices.Clone(r.moments), err
}

// checkFormat checks what the previous release would see of a folder.
func checkFormat(m moment, sim *simdisk.Disk) error {
	id, err := (&Dir{config: testConfig(simPath), medium: medium{fs: sim}}).readIdentity()
	if _, noSegments := sim.ReadDir(simPath + "/log"); !errors.Is(noSegments, fs.ErrNotExist) && id.Format != 2 {
		return errors.New("there are segments, but node.json does not say format 2")
	}
	if m.migrated && !id.migrated() {
		return errors.New("a finished migration was undone")
	}
	return err
}

// cutEverywhere returns the first fault that a crash shows.
func cutEverywhere(t *testing.T, seed uint64, skipSync func(string) bool, twice func(moment) bool) (err error) {
	synctest.Test(t, func(t *testing.T) {
		c := crasher{random: rand.New(rand.NewPCG(seed, 0)), skipSync: skipSync, twice: twice}
		moments := live(t, skipSync)
		for i := 0; i < len(moments) && err == nil; i++ {
			err = c.crash(moments[i])
		}
		t.Logf("%d moments, %d restarts: %v", len(moments), c.restarts, err)
	})
	return err
}

func TestPowerCutAtEveryCallLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	count := 0
	must.Do(t, cutEverywhere(t, 1, nil, func(moment) bool { count++; return count%40 == 0 }))
}

// calledBy reports whether a function with this ending to its name made the
// sync, itself or through depth others.
func calledBy(function string, depth int) bool {
	stack := make([]uintptr, 16)
	frames := runtime.CallersFrames(stack[:runtime.Callers(1, stack)])
	var names []string
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if names = append(names, frame.Function); strings.Contains(frame.Function, "/simdisk.") {
			names = nil
		}
	}
	return len(names) > depth && strings.HasSuffix(names[depth], function)
}

// plant is a sync that is left out.
type plant struct {
	name, function string
	depth          int    // see calledBy
	path           string // a part of the path that is synced
	twice          string // a part of the names of the moments to crash twice at, if any
}

func wantCaught(t *testing.T, plants []plant) {
	for _, p := range plants {
		t.Run(p.name, func(t *testing.T) {
			skip := func(path string) bool { return strings.Contains(path, p.path) && calledBy(p.function, p.depth) }
			twice := func(m moment) bool { return p.twice != "" && strings.Contains(m.name, p.twice) }
			for seed := range uint64(20) {
				if cutEverywhere(t, seed, skip, twice) != nil {
					return
				}
			}
			t.Error("no crash showed that this sync is missing")
		})
	}
}

func TestMissingSyncIsCaught(t *testing.T) {
	t.Parallel()
	wantCaught(t, []plant{
		{name: "a frame", function: ".commit", depth: 1},
		{name: "node.json", function: ".ReplaceFile", path: "node.json"},
		{name: "a snapshot", function: ".finishState"},
	})
}
