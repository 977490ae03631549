package snapstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/raft/internal/disk"
)

var members = hraft.Configuration{Servers: []hraft.Server{
	{ID: "n1/a", Address: "n1/a@host1:7400"},
	{ID: "n2/b", Address: "n2/b@host2:7400", Suffrage: hraft.Nonvoter},
}}

func openIn(base string, sealed bool) (*Store, error) {
	s, err := Open(disk.OS{}, filepath.Join(base, "snapshots"), sealed, func(string, error) {})
	if err == nil {
		err = s.Recover()
	}
	return s, err
}

func content(index uint64) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, index), "the state"...)
}

func write(s hraft.SnapshotStore, index uint64, data []byte) (id string, err error) {
	sink := must.Get(s.Create(1, index, 3, members, 1, new(hraft.InmemTransport)))
	must.Get(sink.Write(data))
	return sink.ID(), sink.Close()
}

func read(t *testing.T, s hraft.SnapshotStore) (*hraft.SnapshotMeta, []byte) {
	t.Helper()
	meta, state, err := s.Open(must.Get(s.List())[0].ID)
	must.Do(t, err)
	defer state.Close()
	return meta, must.Get(io.ReadAll(state))
}

func TestFormat1IsTheLibrarysInBothDirections(t *testing.T) {
	base := t.TempDir()
	library := must.Get(hraft.NewFileSnapshotStore(base, 1, io.Discard))
	same := func(index uint64) {
		t.Helper()
		ours, ourState := read(t, must.Get(openIn(base, false)))
		theirs, theirState := read(t, library)
		if !reflect.DeepEqual(ours, theirs) || !bytes.Equal(ourState, content(index)) || !bytes.Equal(theirState, ourState) {
			t.Errorf("snapshot %d is %+v to this store, and %+v to the library's", index, ours, theirs)
		}
	}
	must.Get(write(library, 20, content(20)))
	same(20)
	must.Get(write(must.Get(openIn(base, false)), 30, content(30)))
	same(30)
}

func TestChangedMetadataIsRefused(t *testing.T) {
	for _, c := range []struct {
		old, new string
		sealed   bool
	}{
		{`"Index":20`, `"Index":21`, false},
		{`"Term":3`, `"Term":2`, false},
		{`"Size":17`, `"Size":16`, false},
		{`"Version":1`, `"Version":0`, false},
		{`"Suffrage":1`, `"Suffrage":0`, false},
		{`"ID":"n2/b"`, `"ID":"n2/c"`, false},
		{`host1`, `host3`, false},
		{`"ConfigurationIndex":1`, `"ConfigurationIndex":3`, true},
		{`"checksum"`, `"checksun"`, true},
	} {
		base := t.TempDir()
		id := must.Get(write(must.Get(openIn(base, c.sealed)), 20, content(20)))
		path := filepath.Join(base, "snapshots", id, metaFile)
		must.Do(t, os.WriteFile(path, bytes.Replace(must.Get(os.ReadFile(path)), []byte(c.old), []byte(c.new), 1), 0o600))
		if _, err := openIn(base, c.sealed); !errors.Is(err, disk.ErrDamaged) || !strings.Contains(err.Error(), metaFile) {
			t.Errorf("with %s, the error is %v", c.new, err)
		}
	}
}

func TestSnapshotWhoseIndexDiffersFromItsStateIsNotStored(t *testing.T) {
	s := must.Get(openIn(t.TempDir(), true))
	if _, err := write(s, 21, content(20)); err == nil || s.Index() != 0 || len(must.Get(os.ReadDir(s.dir))) > 0 {
		t.Errorf("the error is %v, and the store is at index %d", err, s.Index())
	}
}

func TestLateCopyDoesNotReplaceALaterSnapshot(t *testing.T) {
	s := must.Get(openIn(t.TempDir(), true))
	must.Get(write(s, 30, content(30)))
	_, _, err := s.Open(must.Get(write(s, 20, content(20))))
	if err == nil || errors.Is(err, disk.ErrDamaged) || s.Index() != 30 || len(must.Get(os.ReadDir(s.dir))) != 1 {
		t.Errorf("opening the late copy gave %v, and the store is at index %d", err, s.Index())
	}
}
