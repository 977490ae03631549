package fsm

import (
	"fmt"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
)

// maxKeyTTL keeps a deadline from overflowing. A longer TTL is cut to it.
const maxKeyTTL = 200 * 365 * 24 * time.Hour

// draft implements keyspace.EntryDraft. This file has what commands do to keys;
// draft_batch.go runs a batch once, and draft_command.go a command within the limits.
type draft struct {
	overlay
	entry *Entry
	fx    effects

	scripts     map[string]script // loaded in this draft
	flushed     bool              // the state's scripts are gone
	connections map[string]*connection
	// These are what the draft adds to the state's ledgers, or takes from them.
	keyGrowth, connectionGrowth ledger
	work                        int

	caller  keyspace.Caller
	inBatch bool
	command *atomicCommand // nil outside Atomically
	spare   atomicCommand  // what command points to; each command reuses its buffer
}

// Draft returns the keyspace as the entry will find it, and adds to the entry
// whatever is drafted. It is for the Picket server alone. The entry must be the next to
// apply, with its Time, Format and limits set. Any earlier draft of it is dropped.
func (s *State) Draft(e *Entry) keyspace.EntryDraft {
	now := max(s.now, e.Time)
	e.effects = nil
	return &draft{
		overlay: overlay{s, now, map[string]*keyRecord{}}, entry: e,
		fx:          effects{batches: s.keyspace.batches, firstToken: s.lastToken, now: now, lastToken: s.lastToken},
		connections: map[string]*connection{}, keyGrowth: newLedger(), connectionGrowth: newLedger(),
	}
}

// lookUp returns the live key, or an empty record with its lock's name.
func (d *draft) lookUp(key keyspace.Key) (keyRecord, error) {
	if err := key.Check(); err != nil {
		return keyRecord{}, err
	}
	return d.live(key.LockName()), nil
}

func (d *draft) Get(key keyspace.Key) (keyspace.Record, error) {
	r, err := d.lookUp(key)
	switch {
	case err != nil:
		return keyspace.Record{}, err
	case r.exists():
		return keyspace.Record{Value: r.content, TTL: max(r.until-d.now, 0), Token: r.token}, nil
	}
	if left, taken := d.state.takenNatively(r.name, d.now); taken {
		return keyspace.Record{Native: true, TTL: left}, nil
	}
	return keyspace.Record{}, nil
}

func (d *draft) Put(key keyspace.Key, value keyspace.Value, ttl time.Duration) error {
	old, err := d.lookUp(key)
	if err != nil {
		return err
	}
	if err := checkValue(value); err != nil {
		return err
	}
	next := keyRecord{name: old.name, key: d.caller.Key, content: value, until: d.deadline(&old, ttl)}
	if old.content.Kind == value.Kind && (value.Kind != keyspace.String || old.content.Items[0] == value.Items[0]) {
		return d.edit(&old, value.Items, next.until, ttl > 0)
	}
	if !old.exists() || (old.token == 0 && value.Kind.HoldsLock()) {
		if _, taken := d.state.takenNatively(old.name, d.now); taken {
			return &api.Error{Code: api.CodeBusy, Lock: old.name, Message: "the lock " + old.name + " is taken by a native claim, a waiter or the hold-off"}
		}
	}
	if value.Kind.HoldsLock() {
		if next.token, err = d.reserve(old.name); err != nil {
			return err
		}
		delete(d.command.reserved, old.name)
	}
	return d.change(&next, old.exists(), effect{
		op: opCreate, name: next.name, key: next.key, kind: value.Kind,
		token: next.token, replaces: old.token, until: next.until, items: value.Items,
	})
}

func (d *draft) deadline(old *keyRecord, ttl time.Duration) time.Duration {
	switch {
	case ttl < 0: // KeepTTL
		return old.until
	case ttl == 0:
		return 0
	}
	return d.now + min(ttl, maxKeyTTL)
}

// edit logs only the items between the common prefix and the common suffix.
func (d *draft) edit(old *keyRecord, items []string, until time.Duration, extends bool) error {
	was, head, tail := old.content.Items, 0, 0
	for head < min(len(was), len(items)) && was[head] == items[head] {
		head++
	}
	for head+tail < min(len(was), len(items)) && was[len(was)-1-tail] == items[len(items)-1-tail] {
		tail++
	}
	next := *old
	next.content.Items, next.until = items, until
	return d.change(&next, extends, effect{op: opEdit, name: old.name, token: old.token, until: until, head: head, tail: tail, items: items[head : len(items)-tail]})
}

func (d *draft) existing(key keyspace.Key) (keyRecord, error) {
	r, err := d.lookUp(key)
	if err == nil && !r.exists() {
		return r, invalid("key", fmt.Sprintf("there is no key %q", key.Name))
	}
	return r, err
}

func (d *draft) Expire(key keyspace.Key, ttl time.Duration) error {
	old, err := d.existing(key)
	if err != nil {
		return err
	}
	return d.edit(&old, old.content.Items, d.deadline(&old, ttl), ttl > 0)
}

func (d *draft) Delete(key keyspace.Key) error {
	old, err := d.existing(key)
	if err != nil {
		return err
	}
	return d.change(&keyRecord{name: old.name}, true, effect{op: opDelete, name: old.name, token: old.token})
}

// change drafts an effect, after which the key is next. For upkeep, see keyChange.
func (d *draft) change(next *keyRecord, upkeep bool, e effect) error {
	old := d.stored(next.name)
	if err := d.add(&e, max(len(old.content.Items), len(next.content.Items))); err != nil {
		return err
	}
	d.command.changes = append(d.command.changes, keyChange{old, next, upkeep})
	d.replace(&old, next)
	return nil
}

func (d *draft) replace(old, next *keyRecord) {
	d.keyGrowth.charge(old.key, old.usage(), -1)
	d.keyGrowth.charge(next.key, next.usage(), 1)
	d.changed[next.name] = next
}

func (d *draft) ReserveToken(key keyspace.Key) (uint64, error) {
	if err := key.Check(); err != nil {
		return 0, err
	}
	token, err := d.reserve(key.LockName())
	if err == nil {
		if d.command.reserved == nil {
			d.command.reserved = map[string]uint64{}
		}
		d.command.reserved[key.LockName()] = token
	}
	return token, err
}

// reserve returns the token for the next grant of a lock. The entry logs the counter,
// so a token that is never granted is never given to anybody else either.
func (d *draft) reserve(name string) (uint64, error) {
	if err := d.checkRoom(); err != nil {
		return 0, err
	}
	if token, ok := d.command.reserved[name]; ok {
		return token, nil
	}
	d.fx.lastToken++
	return d.fx.lastToken, nil
}

func (d *draft) Publish(channel, message string) error {
	return d.add(&effect{op: opPublish, name: channel, text: message}, 0)
}
