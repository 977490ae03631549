package fsm_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/fsm"
)

// everyField leaves something in each field of the stored formats.
const everyField = `open wall=1000 floor=2000 hold-off=1s
+1s session S ttl=1m key=ci; session T
acquire A a,b session=S owner=o value=v key=ci; acquire A2 a,b shared session=S owner=o key=ci
acquire B c shared limit=2 max-hold=1m; acquire C d min-hold=1m; acquire D e; acquire try e
acquire E b,c wait=1m priority=-3; acquire F a wait=1m
+1s renew B; renew-session T; disconnect F; release C; close T; revoke r e token=2004 reason=hung by=ops key=root admin
`

func sample(t testing.TB) *script {
	s := newScript(t)
	s.play(everyField, false)
	return s
}

// TestFormat1StillOpens reads files that format 1 wrote. Never make them again:
// clusters have the like on disk.
func TestFormat1StillOpens(t *testing.T) {
	want, replayed := sample(t).state, fsm.New()
	paths, err := filepath.Glob("testdata/format1/entry*")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		e, err := fsm.DecodeEntry(readFile(t, path))
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		replayed.Apply(e.Term, e)
	}
	sameState(t, "the stored log", replayed, want)
	sameState(t, "the stored snapshot", restored(t, readFile(t, "testdata/format1/snapshot")), want)
}

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestDamageIsNeverRead(t *testing.T) {
	s, s2 := sample(t), sampleOfFormat2(t)
	for name, format := range map[string]struct {
		data []byte
		read func([]byte) error
	}{
		"entry":             {s.log[2], func(b []byte) error { _, err := fsm.DecodeEntry(b); return err }},
		"format-2 entry":    {s2.log[2], func(b []byte) error { _, err := fsm.DecodeEntry(b); return err }},
		"format-2 snapshot": {written(t, s2.state.Snapshot()), func(b []byte) error { _, err := fsm.Restore(bytes.NewReader(b)); return err }},
		"snapshot":          {written(t, s.state.Snapshot()), func(b []byte) error { _, err := fsm.Restore(bytes.NewReader(b)); return err }},
	} {
		if err := format.read(format.data); err != nil {
			t.Fatalf("the whole %s: %v", name, err)
		}
		for i := range format.data {
			flipped := slices.Clone(format.data)
			flipped[i] ^= 1 << (i % 8)
			if format.read(flipped) == nil || format.read(format.data[:i]) == nil {
				t.Errorf("the %s was read with byte %d flipped, or cut there", name, i)
			}
		}
		if err := format.read(append([]byte{fsm.MaxFormat + 1}, format.data[1:]...)); err == nil || !strings.Contains(err.Error(), "newer Picket") {
			t.Errorf("the %s in a later format gave %v", name, err)
		}
	}
}

// The fuzz targets put a true checksum on their input, or they would test
// nothing but the checksum.
func checksummed(header, body []byte) []byte {
	sum := crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli))
	return append(binary.LittleEndian.AppendUint32(header, sum), body...)
}

// FuzzDecodeEntry checks that whatever decodes also encodes to the same entry,
// and applies without a panic.
func FuzzDecodeEntry(f *testing.F) {
	s := sample(f)
	for _, data := range slices.Concat(s.log, sampleOfFormat2(f).log, sampleOfKeys(f).log) {
		f.Add(data[0], data[5:])
	}
	base := written(f, s.state.Snapshot())
	f.Fuzz(func(t *testing.T, format byte, body []byte) {
		e, err := fsm.DecodeEntry(checksummed([]byte{format}, body))
		if err != nil {
			return
		}
		if again, err := fsm.DecodeEntry(e.Encode()); err != nil || !reflect.DeepEqual(again, e) {
			t.Fatalf("%+v came back as %+v, %v", e, again, err)
		}
		restored(t, base).Apply(e.Term, e)
		// Effects fit only the state that they were drafted on.
		keys := newKeyRig(t).state
		keys.Apply(e.Term, e)
		sameState(t, "a restore", restored(t, written(t, keys.Snapshot())), keys)
	})
}

// FuzzRestore checks that whatever is restored can be read and stored again.
func FuzzRestore(f *testing.F) {
	for _, state := range []*fsm.State{fsm.New(), sample(f).state, sampleOfFormat2(f).state, sampleOfKeys(f).state} {
		data := written(f, state.Snapshot())
		f.Add(data[0], data[9:])
	}
	f.Fuzz(func(t *testing.T, format byte, body []byte) {
		data := checksummed(binary.LittleEndian.AppendUint32([]byte{format}, uint32(len(body))), body)
		state, err := fsm.Restore(bytes.NewReader(data))
		if err != nil || state.Check() != nil {
			return
		}
		sameState(t, "a second restore", restored(t, written(t, state.Snapshot())), state)
		state.Apply(1, &fsm.Entry{Term: 1, Time: time.Hour, Budget: noBudget})
	})
}
