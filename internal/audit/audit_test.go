package audit

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/testing/must"
)

var quiet = slog.New(slog.DiscardHandler)

// node is a real state machine. Its wall clock moves a second with each entry.
type node struct {
	mu      sync.Mutex
	state   *fsm.State
	cluster string
	wall    int64
	label   string
	claims  int
}

func newNode() *node {
	n := &node{state: fsm.New(), cluster: "c1"}
	n.state.Apply(1, &fsm.Entry{Term: 1, Open: true, Format: 2, Budget: 1})
	return n
}

func (n *node) Cluster() string { return n.cluster }
func (*node) Ready() bool       { return true }

func (n *node) Read(view func(*fsm.State)) <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	view(n.state)
	return nil
}

// grant makes so many events.
func (n *node) grant(count int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.wall += 1e6
	entry := &fsm.Entry{Term: 1, Format: 2, Wall: n.wall, Budget: 1 << 30, MaxClaims: 1 << 30}
	for range count {
		n.claims++
		id := fmt.Sprint(n.claims)
		entry.Commands = append(entry.Commands, fsm.Command{Op: fsm.OpAcquire, ID: id, Locks: []string{id}, Label: n.label, TTL: time.Hour})
	}
	n.state.Apply(1, entry)
}

// outrun makes three events, of which the history keeps only the last. A claim
// with a huge label does that sooner than 100,000 events would.
func (n *node) outrun() {
	n.label = strings.Repeat("x", 64<<20-10)
	n.grant(1)
	n.state.Apply(1, &fsm.Entry{Term: 1, Format: 2, Wall: n.wall, Budget: 10, Commands: []fsm.Command{{Op: fsm.OpRelease, ID: fmt.Sprint(n.claims)}}})
	n.label = "enough to push the last one out"
	n.grant(1)
}

func (n *node) copyState() *fsm.State {
	var snapshot bytes.Buffer
	must.Get(n.state.Snapshot().WriteTo(&snapshot))
	return must.Get(fsm.Restore(&snapshot))
}

func open(t *testing.T, path string, n *node) *Writer {
	w := must.Get(Open(File{Path: path, MaxMiB: 1}, quiet))
	w.node = n
	t.Cleanup(func() { w.out.Close() })
	return w
}

// wantLog compares a log's runs of revisions, such as "1-3", and its gaps.
func wantLog(t *testing.T, path string, want ...string) {
	t.Helper()
	var got []string
	var first uint64
	for entry, err := range Read(path) {
		must.Do(t, err)
		if entry.Gap != nil {
			got, first = append(got, "gap: "+entry.Gap.Cause), 0
			continue
		}
		if first == 0 {
			got, first = append(got, ""), entry.Event.Revision
		}
		got[len(got)-1] = fmt.Sprintf("%d-%d", first, entry.Event.Revision)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRestartResumesWithoutGapOrRepeat(t *testing.T) {
	path, n := filepath.Join(t.TempDir(), "logs", "audit.jsonl"), newNode()
	n.grant(2)
	early := n.copyState()
	n.grant(2)
	open(t, path, n).catchUp()
	must.Do(t, os.Truncate(path, must.Get(os.Stat(path)).Size()-20)) // a power cut
	n.grant(1)

	w, current := open(t, path, n), n.state
	n.state = early // the node is still replaying its log
	w.catchUp()
	n.state = current
	w.catchUp()
	wantLog(t, path, "1-5")
	if lines := bytes.Count(must.Get(os.ReadFile(path)), []byte("\n")); lines != 6 {
		t.Errorf("the file has %d lines, want five events and the torn one", lines)
	}
}

// fullDisk takes a part of each write while it is full.
type fullDisk struct {
	io.WriteCloser
	full bool
}

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.full {
		return must.Get(d.WriteCloser.Write(p[:len(p)*3/4])), syscall.ENOSPC
	}
	return d.WriteCloser.Write(p)
}

func TestGapsAreMarked(t *testing.T) {
	path, n := filepath.Join(t.TempDir(), "audit.jsonl"), newNode()
	n.outrun()
	w := open(t, path, n)
	w.catchUp()
	n.outrun()
	w.catchUp()
	n.outrun()
	n.state = n.copyState()
	w.catchUp()
	n.outrun()
	w = open(t, path, n)
	w.catchUp()
	want := []string{"gap: " + causeFirstStart, "3-3", "gap: " + causeSlowDisk, "6-6", "gap: " + causeSnapshot, "9-9", "gap: " + causeRestart, "12-12"}
	wantLog(t, path, want...)
	if marker := `"first_missing":10,"last_missing":11`; !bytes.Contains(must.Get(os.ReadFile(path)), []byte(marker)) {
		t.Errorf("no line has %s", marker)
	}

	disk, backup := &fullDisk{w.out, true}, n.copyState()
	w.out = disk
	n.grant(3)
	w.catchUp()
	disk.full = false
	w.catchUp()
	want[len(want)-1] = "12-15"
	wantLog(t, path, want...)

	n.state = backup
	n.grant(1)
	open(t, path, n).catchUp()
	wall := n.wall
	n = newNode()
	n.cluster, n.wall = "c2", wall
	n.grant(2)
	open(t, path, n).catchUp()
	wantLog(t, path, append(want, "gap: "+causeReplaced, "13-13", "gap: "+causeReplaced, "1-2")...)
}

func TestRotatedFilesAreRead(t *testing.T) {
	path, n := filepath.Join(t.TempDir(), "audit.jsonl"), newNode()
	w := open(t, path, n)
	n.label = strings.Repeat("x", 10_000)
	n.grant(350)
	w.catchUp()
	wantLog(t, path, "1-350")
	rotated := must.Get(rotatedFiles(path))
	if len(rotated) != 3 {
		t.Fatalf("the rotated files are %q", rotated)
	}

	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	must.Get(zip.Write(append([]byte("\uFEFF"), bytes.ReplaceAll(must.Get(os.ReadFile(rotated[0])), []byte("\n"), []byte("\r\n"))...)))
	must.Do(t, zip.Close())
	must.Do(t, os.WriteFile(rotated[0]+".gz", zipped.Bytes(), 0o600))
	must.Do(t, os.Remove(rotated[0]))
	must.Do(t, os.Remove(path)) // so the next start finds its place in a rotated file
	open(t, path, n).catchUp()
	wantLog(t, path, "1-350")

	must.Do(t, os.Remove(rotated[1]))
	wantLog(t, path, "1-98", "gap: ", "197-350")
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	dir := t.TempDir()
	other := filepath.Join(dir, "keys.json")
	must.Do(t, os.WriteFile(other, []byte(`{"version":1}`), 0o600))
	for _, path := range []string{dir, other} {
		if _, err := Open(File{Path: path, MaxMiB: 1}, quiet); err == nil {
			t.Errorf("%s was opened as an audit log", path)
		}
		for _, err := range Read(path) {
			if err == nil {
				t.Errorf("%s was read as an audit log", path)
			}
		}
	}
}

func TestTextStaysText(t *testing.T) {
	path, n := filepath.Join(t.TempDir(), "audit"), newNode()
	n.label = "é\n{\"type\":\"gap\"}\x1b[2J\u009b\u202e\u2028\x7f"
	n.grant(1)
	open(t, path, n).catchUp()
	if text := strings.TrimSuffix(string(must.Get(os.ReadFile(path))), "\n"); strings.ContainsAny(text, "\n\x1b\u009b\u202e\u2028\x7f") {
		t.Errorf("the file has a control character: %q", text)
	}
	for entry, err := range Read(path) {
		if err != nil || entry.Event.Label != n.label {
			t.Errorf("got %+v, %v", entry, err)
		}
	}
}

func TestStuckDiskBlocksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode()
		reader, stuck := io.Pipe()
		defer reader.Close()
		w, registry := newWriter(stuck, eventLine{}, false, quiet), prometheus.NewRegistry()
		w.Start(n, registry)
		for range 3 {
			n.grant(1)
			time.Sleep(time.Second)
		}
		for _, family := range must.Get(registry.Gather()) {
			if lag := family.GetMetric()[0].GetGauge(); lag != nil && lag.GetValue() != 3 {
				t.Errorf("the lag is %v", lag)
			}
		}
		began := time.Now()
		if w.Close(); time.Since(began) != closeTimeout {
			t.Errorf("Close took %v", time.Since(began))
		}
	})
}
