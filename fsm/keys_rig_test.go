package fsm_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keyspace"
)

// keyRig drafts Redis effects as a leader does, and applies them as a follower does.
type keyRig struct {
	*rig
	limits fsm.Entry
	caller keyspace.Caller
	seq    uint64
	log    [][]byte
	out    fsm.Output // of the last entry
}

func newKeyRig(tb testing.TB) *keyRig {
	return &keyRig{rig: newRig(tb), limits: fsm.Entry{Budget: serverBudget, MaxClaims: 1_000_000}}
}

func (r *keyRig) entry(cmds ...fsm.Command) *fsm.Entry {
	e := r.limits
	e.Format, e.Term, e.Time, e.Commands = 2, 1, r.now, cmds
	return &e
}

func (r *keyRig) commit(e *fsm.Entry) {
	r.tb.Helper()
	r.log = append(r.log, e.Encode())
	decoded, err := fsm.DecodeEntry(r.log[len(r.log)-1])
	if err != nil {
		r.tb.Fatal(err)
	}
	r.out = r.state.Apply(1, decoded)
	if err := r.state.Check(); err != nil {
		r.tb.Fatal(err)
	}
}

// draft adds one Redis command to a draft, in a batch of its own.
func (r *keyRig) draft(d keyspace.EntryDraft, command func(keyspace.Draft) error) (err error) {
	r.seq++
	batch := &keyspace.Batch{Conn: "c" + strconv.Itoa(int(r.seq%3)), Seq: r.seq, Since: r.state.Now()}
	if _, refusal := d.Once(r.caller, batch, func() []string {
		err = d.Atomically(func() error { return command(d) })
		return []string{"+OK\r\n"}
	}); refusal != nil {
		return refusal
	}
	return err
}

// try commits an entry with one Redis command and some native ones.
func (r *keyRig) try(command func(keyspace.Draft) error, cmds ...fsm.Command) *api.Error {
	r.tb.Helper()
	e := r.entry(cmds...)
	err := r.draft(r.state.Draft(e), command)
	if r.commit(e); r.out.DraftRefused {
		r.tb.Fatal("the draft was refused")
	}
	refusal, ok := errors.AsType[*api.Error](err)
	if err != nil && !ok {
		r.tb.Fatal(err)
	}
	return refusal
}

func (r *keyRig) do(command func(keyspace.Draft) error, cmds ...fsm.Command) {
	r.tb.Helper()
	if err := r.try(command, cmds...); err != nil {
		r.tb.Fatal(err)
	}
}

func (r *keyRig) get(name string) keyspace.Record {
	r.tb.Helper()
	record, err := r.state.Draft(r.entry()).Get(keyspace.KeyOf(name))
	if err != nil {
		r.tb.Fatal(err)
	}
	return record
}

type redisCommand = func(keyspace.Draft) error

func putKey(name string, kind keyspace.Kind, ttl time.Duration, items ...string) redisCommand {
	return func(d keyspace.Draft) error {
		return d.Put(keyspace.KeyOf(name), keyspace.Value{Kind: kind, Items: items}, ttl)
	}
}

func setKey(name, value string, ttl time.Duration) redisCommand {
	return putKey(name, keyspace.String, ttl, value)
}

func deleteKey(name string) redisCommand {
	return func(d keyspace.Draft) error { return d.Delete(keyspace.KeyOf(name)) }
}

func expireKey(name string, ttl time.Duration) redisCommand {
	return func(d keyspace.Draft) error { return d.Expire(keyspace.KeyOf(name), ttl) }
}

// together runs commands as a script that ignores no error does.
func together(commands ...redisCommand) redisCommand {
	return func(d keyspace.Draft) error {
		for _, command := range commands {
			if err := command(d); err != nil {
				return err
			}
		}
		return nil
	}
}

const someSHA = "0123456789012345678901234567890123456789"

// sampleOfKeys has every kind of effect in its first entry, and of record in its state.
func sampleOfKeys(tb testing.TB) *keyRig {
	r := newKeyRig(tb)
	r.do(together(
		setKey("a", "owner", time.Second), setKey("a", "next", 0), setKey("b", "x", 0), deleteKey("b"),
		putKey("db2:h", keyspace.Hash, 0, "f", "1"), putKey("db2:h", keyspace.Hash, time.Hour, "f", "2", "g", "1"),
		putKey("l", keyspace.List, 0, "x"), putKey("z", keyspace.SortedSet, 0, "m", "1"),
		func(d keyspace.Draft) error {
			return errors.Join(d.FlushScripts(), d.LoadScript(someSHA, "return 1"), d.Publish("channel", "text"))
		},
	), r.claim("a"))
	r.now += 3 * time.Minute
	r.do(expireKey("a", time.Minute))
	return r
}

// BenchmarkRedisKeys is what every node does for one SET NX and its delete, and the
// leader's draft of them.
func BenchmarkRedisKeys(b *testing.B) {
	const callers = 256
	r := newKeyRig(b)
	names := r.names(callers)
	b.ReportAllocs()
	for b.Loop() {
		for _, command := range []func(string) redisCommand{func(name string) redisCommand { return setKey(name, "owner", time.Minute) }, deleteKey} {
			e := r.entry()
			d := r.state.Draft(e)
			for _, name := range names {
				if err := r.draft(d, command(name)); err != nil {
					b.Fatal(err)
				}
			}
			decoded, err := fsm.DecodeEntry(e.Encode())
			if err != nil || r.state.Apply(1, decoded).DraftRefused {
				b.Fatal("not applied", err)
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*callers), "ns/pair")
}
