package fsm_test

import (
	"encoding/binary"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keyspace"
)

func sampleOfFormat2(t testing.TB) *script {
	s := newScript(t)
	s.play("set format=2\n"+everyField+`acquire G g shared limit=5 permits=3; acquire H g shared limit=5 permits=4 wait=1m
renew G seq=7 new-ttl=1h new-value=w
`, false)
	return s
}

// TestFormat2StillOpens reads snapshots that format 2 wrote. Never make them again.
func TestFormat2StillOpens(t *testing.T) {
	sameState(t, "the stored snapshot", restored(t, readFile(t, "testdata/format2/snapshot")), sampleOfFormat2(t).state)

	r := sampleOfKeys(t)
	stored := restored(t, readFile(t, "testdata/format2/snapshot-redis"))
	sameState(t, "the stored snapshot of Redis keys", stored, r.state)
	d := stored.Draft(r.entry())
	for name, want := range map[string]keyspace.Record{
		"a":     {Value: keyspace.Value{Kind: keyspace.String, Items: []string{"next"}}, TTL: time.Minute, Token: 2},
		"b":     {},
		"db2:h": {Value: keyspace.Value{Kind: keyspace.Hash, Items: []string{"f", "2", "g", "1"}}, TTL: 57 * time.Minute, Token: 4},
		"l":     {Value: keyspace.Value{Kind: keyspace.List, Items: []string{"x"}}},
		"z":     {Value: keyspace.Value{Kind: keyspace.SortedSet, Items: []string{"m", "1"}}},
	} {
		if got, err := d.Get(keyspace.KeyOf(name)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %+v, want %+v: %v", name, got, want, err)
		}
	}
	if source, _ := d.Script(someSHA); source != "return 1" {
		t.Errorf("the script is %q", source)
	}
	for seq, conn := range map[uint64]string{1: "c1", 2: "c2"} { // one in each generation
		replies, err := d.Once(keyspace.Caller{}, &keyspace.Batch{Conn: conn, Seq: seq}, func() []string { return []string{"run again"} })
		if err != nil || !slices.Equal(replies, []string{"+OK\r\n"}) {
			t.Errorf("a repeat of the batch of %s got %q, %v", conn, replies, err)
		}
	}
}

func TestSnapshotHasTheFormatOfTheState(t *testing.T) {
	s := sample(t)
	if format := written(t, s.state.Snapshot())[0]; format != 1 {
		t.Errorf("before the switch, a snapshot has format %d", format)
	}
	s.play("set format=2\n+0s\nset format=1\n+0s\n", false)
	if format := written(t, s.state.Snapshot())[0]; format != 2 {
		t.Errorf("after the switch, a snapshot has format %d", format)
	}
}

func TestEntryCarriesItsDigestInFormat2(t *testing.T) {
	e := &fsm.Entry{Format: 2, Term: 3, Digest: 1<<63 + 5}
	if got, err := fsm.DecodeEntry(e.Encode()); err != nil || !reflect.DeepEqual(got, e) {
		t.Errorf("%+v came back as %+v, %v", e, got, err)
	}
}

func TestUnknownFieldsAndOperationsAreRefused(t *testing.T) {
	body := (&fsm.Entry{Format: 2, Commands: []fsm.Command{release("id")}}).Encode()[5:]
	// The last two bytes end the command and the entry.
	for name, data := range map[string][]byte{
		"a field of the entry":   checksummed([]byte{2}, slices.Insert(slices.Clone(body), len(body)-1, 99, 2)),
		"a field of the command": checksummed([]byte{2}, slices.Insert(slices.Clone(body), len(body)-2, 99, 2)),
		"an operation":           (&fsm.Entry{Format: 2, Commands: []fsm.Command{{Op: 99}}}).Encode(),
	} {
		if _, err := fsm.DecodeEntry(data); !errors.Is(err, fsm.ErrNewerFormat) {
			t.Errorf("%s: %v", name, err)
		}
	}
	frame := written(t, sampleOfFormat2(t).state.Snapshot())[9:]
	frame = slices.Insert(frame, len(frame)-1, 99, 2)
	data := checksummed(binary.LittleEndian.AppendUint32([]byte{2}, uint32(len(frame))), frame)
	if _, err := fsm.Restore(strings.NewReader(string(data))); !errors.Is(err, fsm.ErrNewerFormat) {
		t.Errorf("a field of a snapshot: %v", err)
	}
}

// Each history differs from another in one thing that could give a lock two
// holders. TestReplayAndSnapshotReachTheSameState covers equal states.
func TestDigestTellsStatesApart(t *testing.T) {
	const start = "set format=2\nsession S; acquire A a; acquire B a wait=1m; acquire C a wait=1m; acquire D d shared limit=3\n"
	seen := map[uint64]string{}
	for _, rest := range []string{
		"+1s", "+2s", "+1s renew A", "+1s renew D", "+1s renew-session S", "+1s release A", "+1s release B", "+1s release C",
		"+1s renew A seq=1 new-ttl=30s", "+1s acquire E d shared limit=3", "+1s acquire E d shared limit=3 permits=2",
		"+1s release unknown", "+1s disconnect B", "+1s disconnect C", "+1s close S", "+1s\nopen",
		"+1s acquire E e session=S; acquire F f session=S; release E", "+1s acquire E e session=S; acquire F f session=S; release F",
	} {
		s := newScript(t)
		s.play(start+rest, false)
		if other, ok := seen[s.state.Digest()]; ok {
			t.Errorf("%q and %q give the same digest", rest, other)
		}
		seen[s.state.Digest()] = rest
	}
}

func TestFormat2CommandsDoNothingBeforeTheSwitch(t *testing.T) {
	r := newRigOfFormat(t, 1)
	holder := r.must(r.claim("a"))
	for field, cmd := range map[string]fsm.Command{
		"permits": {Op: fsm.OpAcquire, ID: r.id(), Locks: []string{"b"}, Shared: true, Limit: 2, Permits: 2, TTL: forever},
		"ttl_ms":  {Op: fsm.OpRenew, ID: holder, Change: fsm.Change{Seq: 1, TTL: forever}},
		"value":   {Op: fsm.OpRenew, ID: holder, Change: fsm.Change{Seq: 1, Value: new("")}},
	} {
		before := r.state.Digest()
		for _, err := range []*api.Error{cmd.Check(1), r.apply(cmd).Results[0].Refusal} {
			if err == nil || err.Code != api.CodeInvalid || err.Field != field || !strings.Contains(err.Message, "picket status") {
				t.Errorf("%s got %v", field, err)
			}
		}
		if err := cmd.Check(2); err != nil || r.state.Digest() != before {
			t.Errorf("%s changed the state, or is refused in format 2: %v", field, err)
		}
	}
}
