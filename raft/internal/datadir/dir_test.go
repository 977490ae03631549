package datadir

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/raft/internal/disk"
)

func folderWith(t *testing.T, content files) string {
	dir := filepath.Join(t.TempDir(), "data")
	content.writeTo(t, dir)
	return dir
}

func (f files) without(prefixes ...string) files {
	f = maps.Clone(f)
	for _, prefix := range prefixes {
		maps.DeleteFunc(f, func(path string, _ []byte) bool { return strings.HasPrefix(path, prefix) })
	}
	return f
}

func (f files) with(path string, data []byte) files {
	f = maps.Clone(f)
	f[path] = data
	return f
}

func TestPartsThatDoNotBelongTogetherAreRefused(t *testing.T) {
	t.Parallel()
	old, migrated := filesIn(t, releasedFolder), migratedSample(t)
	const meta = "snapshots/3-29-1798268772631/meta.json"
	for name, content := range map[string]files{
		"no log folder":              migrated.without("log/"),
		"only the log and snapshots": migrated.without("node.json", "raft.db"),
		"only a snapshot":            old.without("node.json", "raft.db"),
		"no snapshot":                migrated.without("snapshots/"),
		"node.json from format 1":    migrated.with("node.json", old["node.json"]),
		"raft.db from format 1":      migrated.with("raft.db", old["raft.db"]),
		"meta.json from format 1":    migrated.with(meta, old[meta]),
	} {
		dir := folderWith(t, content)
		for range 2 { // the first try must not make the folder look sound
			if _, err := start(dir); !errors.Is(err, disk.ErrDamaged) {
				t.Errorf("with %s, the error is %v", name, err)
			}
		}
	}
}

func TestTermBelowTheLogsIsRefused(t *testing.T) {
	dir := folderWith(t, filesIn(t, releasedFolder))
	d := must.Get(openReal(dir))
	must.Do(t, errors.Join(setTerm(d, 1), d.Close()))
	if _, err := start(dir); !errors.Is(err, disk.ErrDamaged) {
		t.Errorf("the error is %v", err)
	}
}

func TestFolderEmptiedAsThePreviousReleaseAdvisedIsNew(t *testing.T) {
	dir := folderWith(t, migratedSample(t).without("node.json", "raft.db", "snapshots/"))
	if found := must.Get(start(dir)); found != nothing || len(filesIn(t, dir)) != 2 {
		t.Errorf("the node found %+v, and left %d files", found, len(filesIn(t, dir)))
	}
}

func TestIdentitySavedByAWindowsEditorStillOpens(t *testing.T) {
	sample := migratedSample(t)
	saved := append([]byte("\ufeff"), bytes.ReplaceAll(sample["node.json"], []byte("\n"), []byte("\r\n"))...)
	_, err := start(folderWith(t, sample.with("node.json", saved)))
	must.Do(t, err)
}

func TestCanceledUpgradeStopsNothingAndIsFinishedAtTheNextStart(t *testing.T) {
	dir := folderWith(t, filesIn(t, releasedFolder))
	ctx, cancel := context.WithCancel(t.Context())
	d := must.Get(openReal(dir))
	d.config.AfterStep = func(string) { cancel() }
	d.config.Fail = func(err error) { t.Errorf("the node was stopped: %v", err) }
	if err := d.Upgrade(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Upgrade gave %v", err)
	}
	must.Do(t, appendEntries(d, 10))
	want := must.Get(read(d))
	must.Do(t, d.Close())

	d = must.Get(openReal(dir))
	defer d.Close()
	if found := must.Get(read(d)); found != want || !d.Identity().migrated() {
		t.Errorf("the node found %+v in %+v, want %+v", found, d.Identity(), want)
	}
}

func TestUndoneBootstrapLeavesNoVoteBehind(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	// A lone node elects itself, and crashes before it has stored its cluster's id.
	d := must.Get(openReal(dir))
	must.Do(t, errors.Join(setTerm(d, 1), appendEntries(d, 10), setTerm(d, 2), vote(d, "n1"), d.Close()))
	// It bootstraps again, and this time crashes before its election.
	d = must.Get(openReal(dir))
	must.Do(t, errors.Join(setTerm(d, 1), appendEntries(d, 10), d.UpdateIdentity(func(id *Identity) { id.Cluster = "c" }), d.Close()))

	_, err := start(dir)
	must.Do(t, err)
}
