package fsm_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keyspace"
)

var modelNames = []string{"a", "b", "c", "db3:a", "redisson_unlock_latch:{a}:1", "redisson_lock_queue:{a}"}

type modelKey struct {
	keyspace.Value
	until time.Duration
	token uint64
}

// keyModel drafts at random beside native commands, and knows what each key must be.
type keyModel struct {
	*keyRig
	*rand.Rand
	t       *testing.T
	keys    map[string]modelKey
	highest uint64 // of all tokens granted
	claims  []string
	replica *fsm.State // restored from a snapshot now and then
}

func pickOf[T any](m *keyModel, from ...T) T { return from[m.IntN(len(from))] }

func TestKeysAgreeWithTheirModel(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &keyModel{keyRig: newKeyRig(t), Rand: rand.New(rand.NewPCG(seed, 0)), t: t, keys: map[string]modelKey{}}
			m.limits.Budget = pickOf(m, 1, 4, serverBudget)
			for range 25 {
				want, pauses := written(t, m.state.Snapshot()), 0
				m.replica = restored(t, want)
				snap := m.state.BeginSnapshot(interleaver(func() {
					if pauses++; pauses < 8 {
						m.step()
					}
				}))
				snap.SetSlice(1 + m.IntN(3))
				if !bytes.Equal(written(t, snap), want) {
					t.Fatal("the snapshot changed while entries applied")
				}
				sameState(t, "the replica", m.replica, m.state)
			}
		})
	}
}

func (m *keyModel) step() {
	m.now += pickOf(m, 0, 0, 0, 1, time.Second-1, time.Second, time.Second, 50*time.Second)
	maps.DeleteFunc(m.keys, func(_ string, k modelKey) bool { return k.until > 0 && k.until <= m.now })
	e := m.entry()
	d := m.state.Draft(e)
	for range m.IntN(4) {
		m.command(d)
	}
	for range m.IntN(3) {
		e.Commands = append(e.Commands, m.native())
	}
	m.commit(e)
	if out := m.replica.Apply(1, e); m.out.DraftRefused || !reflect.DeepEqual(out, m.out) || m.replica.Digest() != m.state.Digest() {
		m.t.Fatalf("one node gave %+v, and the other %+v", m.out, out)
	}

	before, granted := m.highest, slices.Clone(m.out.Settled)
	for i, cmd := range e.Commands {
		result := m.out.Results[i]
		if cmd.Op == fsm.OpAcquire {
			granted = append(granted, fsm.Settlement{Result: result})
		} else if cmd.Op == fsm.OpRevoke && !result.Deferred && cmd.Token == m.keys[cmd.Locks[0]].token {
			delete(m.keys, cmd.Locks[0])
		}
	}
	for _, grant := range granted {
		if m.highest = max(m.highest, grant.Token); grant.Token != 0 && grant.Token <= before {
			m.t.Fatalf("a claim got the token %d after %d", grant.Token, before)
		}
	}
	m.compare(m.state.Draft(m.entry()))
	for name, k := range m.keys {
		view := m.state.Lock(name)
		if _, err := m.state.Validate(name, k.token); k.token != 0 && (err != nil || view.HolderCount != 1) {
			m.t.Fatalf("the key %s is not the one holder of %+v: %v", name, view, err)
		}
	}
}

func (m *keyModel) native() fsm.Command {
	name := pickOf(m, modelNames...)
	switch op := m.IntN(8); {
	case op == 0:
		return m.revocation(name, max(m.keys[name].token, 1))
	case op < 5 && len(m.claims) > 0:
		id := m.claims[len(m.claims)-1-m.IntN(min(len(m.claims), 3))]
		return fsm.Command{Op: pickOf(m, fsm.OpRelease, fsm.OpRelease, fsm.OpRenew, fsm.OpDisconnect), ID: id}
	}
	cmd := m.claim(slices.Compact([]string{name, pickOf(m, name, name, "b")})...)
	cmd.TTL, cmd.Wait, cmd.MinHold = time.Second, pickOf(m, 0, 3*time.Second), pickOf(m, 0, 0, time.Second)
	cmd.Shared = m.IntN(3) == 0
	m.claims = append(m.claims, cmd.ID)
	return cmd
}

// command drafts a few changes, and sometimes takes them back.
func (m *keyModel) command(d keyspace.EntryDraft) {
	m.caller.Key = pickOf(m, "", "one", "two")
	before, want := maps.Clone(m.keys), pickOf(m, nil, nil, nil, errors.New("a script passed its budget"))
	err := m.draft(d, func(d keyspace.Draft) error {
		for range 1 + m.IntN(3) {
			m.change(d, pickOf(m, modelNames...))
			m.compare(d)
		}
		return want
	})
	if !errors.Is(err, want) {
		m.t.Fatalf("got %v, want %v", err, want)
	}
	if err != nil {
		m.keys = before
	}
	m.compare(d)
}

func (m *keyModel) change(d keyspace.Draft, name string) {
	old, exists := m.keys[name]
	next, allowed := old, exists
	ttl := pickOf(m, keyspace.KeepTTL, 0, time.Second, 2*time.Second)
	if ttl > 0 {
		next.until = m.now + ttl
	} else if ttl == 0 {
		next.until = 0
	}
	var err error
	switch m.IntN(4) {
	case 0:
		err, next = deleteKey(name)(d), modelKey{}
	case 1:
		err = expireKey(name, ttl)(d)
	default:
		next.Value = m.value(old.Kind)
		err = d.Put(keyspace.KeyOf(name), next.Value, ttl)
		allowed = !m.takenNatively(name) || old.token != 0 || (exists && !next.Kind.HoldsLock())
	}
	switch {
	case (err == nil) != allowed:
		m.t.Fatalf("changing %s from %+v to %+v: %v", name, old, next, err)
	case err != nil:
		return
	case next.Kind == keyspace.None:
		delete(m.keys, name)
		return
	case !next.Kind.HoldsLock():
		next.token = 0
	case next.Kind != old.Kind || (next.Kind == keyspace.String && next.Items[0] != old.Items[0]):
		got, _ := d.Get(keyspace.KeyOf(name))
		if got.Token <= m.highest {
			m.t.Fatalf("%s got the token %d after %d", name, got.Token, m.highest)
		}
		next.token, m.highest = got.Token, got.Token
	}
	m.keys[name] = next
}

func (m *keyModel) value(likely keyspace.Kind) keyspace.Value {
	v := keyspace.Value{Kind: pickOf(m, keyspace.String, keyspace.Hash, keyspace.List, keyspace.SortedSet), Items: make([]string, 2+2*m.IntN(3))}
	if likely != keyspace.None && m.IntN(4) > 0 {
		v.Kind = likely
	}
	if v.Kind == keyspace.String {
		v.Items = v.Items[:1]
	}
	for i := range v.Items {
		v.Items[i] = pickOf(m, "x", "yy")
	}
	return v
}

func (m *keyModel) takenNatively(name string) bool {
	view := m.state.Lock(name)
	return view.WaiterCount > 0 || slices.ContainsFunc(view.Holders, func(h api.Holder) bool { return !h.Redis })
}

func (m *keyModel) compare(d keyspace.Draft) {
	for _, name := range modelNames {
		k, exists := m.keys[name]
		got, err := d.Get(keyspace.KeyOf(name))
		want := keyspace.Record{Value: k.Value, TTL: max(k.until-m.now, 0), Token: k.token}
		if !exists && m.takenNatively(name) {
			want.Native, want.TTL = true, max(got.TTL, 1)
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			m.t.Fatalf("%s is %+v, want %+v: %v", name, got, want, err)
		}
	}
}
