package fsm_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keyspace"
)

// submit commits a batch, and reports whether it ran.
func (r *keyRig) submit(batch keyspace.Batch, reply string) (ran bool, replies []string, err *api.Error) {
	e := r.entry()
	replies, err = r.state.Draft(e).Once(r.caller, &batch, func() []string {
		ran = true
		return []string{reply}
	})
	r.commit(e)
	return ran, replies, err
}

func TestBatchRunsOnce(t *testing.T) {
	r := newKeyRig(t)
	r.now = time.Hour
	r.commit(r.entry())
	batch := keyspace.Batch{Conn: "c", Seq: 2, Since: r.now}
	if ran, _, err := r.submit(batch, "first"); !ran || err != nil {
		t.Fatalf("the first time: ran %v, %v", ran, err)
	}
	for _, wait := range []time.Duration{0, time.Minute, time.Minute} {
		r.now += wait
		r.state = restored(t, written(t, r.state.Snapshot()))
		if ran, replies, err := r.submit(batch, "second"); ran || err != nil || !slices.Equal(replies, []string{"first"}) {
			t.Fatalf("at %v: ran %v, %q, %v", r.now, ran, replies, err)
		}
	}
	refused := func(batch keyspace.Batch) {
		t.Helper()
		if ran, _, err := r.submit(batch, "again"); ran || err == nil || err.Code != api.CodeOutcomeUnknown {
			t.Fatalf("%+v: ran %v, %v", batch, ran, err)
		}
	}
	refused(keyspace.Batch{Conn: "c", Seq: 1, Since: r.now})

	// Once its record is dropped, the batch is refused, and the connection goes on.
	idleSince := r.now
	r.now += 2 * time.Minute
	r.commit(r.entry())
	refused(batch)
	batch = keyspace.Batch{Conn: "c", Seq: 3, Since: idleSince}
	if ran, _, err := r.submit(batch, strings.Repeat("x", keyspace.MaxKeptReplyBytes+1)); !ran || err != nil {
		t.Fatalf("the next batch: ran %v, %v", ran, err)
	}
	refused(batch)
}

func TestBatchRunsOnceWithinAnEntry(t *testing.T) {
	r, runs := newKeyRig(t), 0
	d := r.state.Draft(r.entry())
	for range 2 {
		replies, err := d.Once(r.caller, &keyspace.Batch{Conn: "c", Seq: 1}, func() []string {
			runs++
			return []string{strconv.Itoa(runs)}
		})
		if err != nil || runs != 1 || replies[0] != "1" {
			t.Fatalf("%d runs: %q, %v", runs, replies, err)
		}
	}
}

func TestConnectionsAndTheirRepliesAreBounded(t *testing.T) {
	r := newKeyRig(t)
	r.limits.KeyShare = 1 // a key gets half
	d, reply := r.state.Draft(r.entry()), []string{strings.Repeat("x", 60<<10)}
	once := func(key string, conn int, seq uint64) *api.Error {
		_, err := d.Once(keyspace.Caller{Key: key}, &keyspace.Batch{Conn: strconv.Itoa(conn), Seq: seq}, func() []string { return reply })
		return err
	}
	for conn := range keyspace.MaxConnections / 2 {
		if err := once("greedy", conn, 1); err != nil {
			t.Fatal(conn, err)
		}
	}
	wantCode(t, once("greedy", -1, 1), api.CodeOverloaded)
	wantCode(t, once("greedy", 1000, 1), api.CodeOutcomeUnknown) // its reply did not fit
	for _, err := range []*api.Error{once("greedy", 0, 1), once("greedy", 1000, 2), once("other", -1, 1), once("other", -1, 1)} {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestUpkeepPassesEachLimitWithinAReserve(t *testing.T) {
	for limit, set := range map[string]func(*keyRig){
		"quota of 8 claims": func(r *keyRig) { r.caller.ClaimQuota = 8 },
		"limit of 8 claims": func(r *keyRig) { r.limits.MaxClaims = 8 },
		"limit of 9000":     func(r *keyRig) { r.limits.MaxBytes = 9000 },
		"its share":         func(r *keyRig) { r.limits.MaxClaims, r.limits.KeyShare = 16, 1 },
	} {
		r := newKeyRig(t)
		r.caller.Key = "app"
		set(r)
		fill := func(first redisCommand) (added int) {
			for ; added < 200; added++ {
				if err := r.try(together(first, setKey("key/"+r.id(), "me", 0))); err != nil {
					wantRefusal(t, err, limit)
					return added
				}
			}
			t.Fatalf("%s: no refusal", limit)
			return 0
		}
		r.do(setKey("held", "me", time.Hour))
		fill(together())
		wantRefusal(t, r.try(together(setKey("new", "me", 0), expireKey("new", time.Hour))), limit)
		native := r.claim("native")
		native.Caller.Key, native.ClaimQuota, native.Label = "app", r.caller.ClaimQuota, strings.Repeat("x", 256)
		r.commit(r.entry(native))
		wantRefusal(t, r.out.Results[0].Refusal, limit)

		if fill(expireKey("held", time.Hour)) < 16 {
			t.Errorf("%s: the reserve is too small", limit)
		}
		r.do(expireKey("held", time.Hour))
		r.do(deleteKey("held"))
	}
}

func TestCommandPastALimitLeavesNothing(t *testing.T) {
	big := strings.Repeat("x", keyspace.MaxValueBytes)
	publish := func(times int, text string) redisCommand {
		return func(d keyspace.Draft) (err error) {
			for range times {
				err = d.Publish("c", text)
			}
			if times > 1 {
				return nil // as a script can, with pcall
			}
			return err
		}
	}
	for name, command := range map[string]redisCommand{
		"value":        setKey("a", big+"x", 0),
		"items":        putKey("a", keyspace.List, 0, make([]string, keyspace.MaxItems+1)...),
		"message":      publish(1, big[:keyspace.MaxMessageBytes]),
		"effects":      publish(2*keyspace.MaxEffects, ""),
		"effect bytes": publish(300, big[:4096]),
		"script":       func(d keyspace.Draft) error { return d.LoadScript(strings.Repeat("1", 40), big) },
	} {
		r := newKeyRig(t)
		load := func(d keyspace.Draft) error { return d.LoadScript(someSHA, "return 1") }
		err := r.try(together(setKey("first", "me", 0), load, command))
		_, loaded := r.state.Draft(r.entry()).Script(someSHA)
		if err == nil || err.Code != api.CodeTooLarge || loaded || r.state.Stats().Bytes != 0 || r.out.Published != nil {
			t.Errorf("%s: %v, %+v, script loaded: %v", name, err, r.state.Stats(), loaded)
		}
	}
}

func TestScriptsAreBoundedUntilFlushed(t *testing.T) {
	r := newKeyRig(t)
	source := strings.Repeat("x", keyspace.MaxScriptBytes)
	load := func(d keyspace.Draft) error { return d.LoadScript(fmt.Sprintf("%040s", r.id()), source) }
	for range keyspace.MaxLoadedScriptBytes / (keyspace.MaxScriptBytes + 1024) {
		r.do(load)
	}
	wantCode(t, r.try(load), api.CodeOverloaded)
	r.do(together(keyspace.Draft.FlushScripts, load))
	if _, ok := r.state.Draft(r.entry()).Script(fmt.Sprintf("%040d", 1)); ok {
		t.Fatal("a flushed script is still there")
	}
}

func TestLargestKeysStillRestore(t *testing.T) {
	r := newKeyRig(t)
	items := slices.Repeat([]string{strings.Repeat("x", keyspace.MaxValueBytes/keyspace.MaxItems)}, keyspace.MaxItems)
	for range 4 {
		r.do(setKey(r.id(), strings.Repeat("x", keyspace.MaxValueBytes-1024), 0))
		r.do(putKey(r.id(), keyspace.List, 0, items...))
	}
	sameState(t, "a restore", restored(t, written(t, r.state.Snapshot())), r.state)
}

func TestDraftFillsUp(t *testing.T) {
	r := newKeyRig(t)
	e := r.entry()
	for d := r.state.Draft(e); !d.Full(); {
		if err := r.draft(d, setKey(r.id(), strings.Repeat("x", 1024), 0)); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := fsm.DecodeEntry(e.Encode()); err != nil || len(e.Encode()) > keyspace.MaxEffectBytes+2048 {
		t.Fatalf("a full entry has %d bytes: %v", len(e.Encode()), err)
	}
}
