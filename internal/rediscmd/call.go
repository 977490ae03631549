package rediscmd

import (
	"fmt"
	"slices"
	"time"

	"github.com/picketlock/picket/internal/keyspace"
)

// nativeValue is what GET gives for a name that a native caller has.
const nativeValue = "picket:held-by-a-native-claim"

// call is one command from a client, or one script with all that it calls. Commands
// reach the draft's keys only through the methods in this file.
type call struct {
	runner *Runner
	draft  keyspace.Draft
	access Access
	db     uint8
	resp3  bool
	// steps is the work that is left.
	steps int
	// overhead is work that counts against the entry's budget alone.
	overhead int

	inScript, readOnly bool
	// toLoad is a script that EVAL has run, and that is not loaded yet.
	toLoad *compiledScript
	// declared is a script's KEYS.
	declared []string

	// edits holds private copies of the collections that this call has changed. A
	// script may change one a thousand times, and copies and drafts it only once.
	// Creations and deletions go straight to the draft, because they move locks.
	edits     map[string]record
	editOrder []string
	// lastFound is where the last search for a field or member ended.
	lastFound int
}

// record is a key as a command has read it.
type record struct {
	keyspace.Record
	key keyspace.Key
	// private says that Items belongs to this call, and may be changed in place.
	private bool
	// stored is the number of items in the draft, which walks them for any change to the key.
	stored int
}

func (r *record) exists() bool { return r.Kind != keyspace.None }

func (c *call) spend(steps int) error {
	c.steps -= steps
	if c.steps < 0 {
		return errTooMuchWork
	}
	return nil
}

// anyKind makes read accept a key of any type.
const anyKind = keyspace.None

// read looks up a key, which must be missing or of the given kind.
//
// A name that is taken natively exists, as a string that is no caller's value, or as
// a hash with no holder's field. Its field "mode" keeps Redisson's read-write lock
// from granting itself.
func (c *call) read(name string, kind keyspace.Kind) (r record, err error) {
	r, edited := c.edits[name]
	if edited {
		err = c.spend(readSteps)
	} else {
		r, err = c.readDraft(name)
	}
	switch {
	case r.Native && kind == keyspace.Hash:
		r.Value = keyspace.Value{Kind: keyspace.Hash, Items: []string{"mode", "write"}}
	case r.Native:
		r.Value = stringValue(nativeValue)
	}
	if err == nil && kind != anyKind && r.exists() && r.Kind != kind {
		err = errWrongType
	}
	return r, err
}

func (c *call) readDraft(name string) (r record, err error) {
	r.key = keyspace.Key{DB: c.db, Name: name}
	if err := c.spend(readSteps + len(name)/bytesPerStep); err != nil {
		return r, err
	}
	if err := c.access.checkName(r.key); err != nil {
		return r, err
	}
	r.Record, err = c.draft.Get(r.key)
	r.stored = len(r.Items)
	return r, err
}

func stringValue(text string) keyspace.Value {
	return keyspace.Value{Kind: keyspace.String, Items: []string{text}}
}

// refuseNative guards every write that has no reply meaning "not done". Such a write
// must fail, or its caller would believe that it had taken the lock.
func refuseNative(r *record) error {
	if r.Native {
		return fmt.Errorf("the lock %s is taken by a native Picket claim, which no Redis command can change", r.key.Name)
	}
	return nil
}

// put creates or replaces a key.
func (c *call) put(r *record, value keyspace.Value, ttl time.Duration) error {
	if err := refuseNative(r); err != nil {
		return err
	}
	if err := c.spend(writeSteps + r.stored + itemSteps(value.Items)); err != nil {
		return err
	}
	delete(c.edits, r.key.Name)
	return c.draft.Put(r.key, value, ttl)
}

func itemSteps(items []string) int {
	size := 0
	for _, item := range items {
		size += len(item)
	}
	return len(items) + size/bytesPerStep
}

// remove deletes a key, and reports whether there was one to delete.
func (c *call) remove(r *record) (bool, error) {
	if !r.exists() || r.Native {
		return false, nil
	}
	if err := c.spend(writeSteps + r.stored); err != nil {
		return false, err
	}
	delete(c.edits, r.key.Name)
	return true, c.draft.Delete(r.key)
}

// setTTL gives a key an expiry, or none, and reports whether there was such a key.
func (c *call) setTTL(r *record, ttl time.Duration) (bool, error) {
	if !r.exists() || r.Native {
		return false, nil
	}
	if err := c.spend(writeSteps + r.stored); err != nil {
		return false, err
	}
	if r.private {
		r.TTL = ttl
		c.edits[r.key.Name] = *r
	}
	return true, c.draft.Expire(r.key, ttl)
}

// splice replaces Items[from:to] of a collection. From then on the command must not
// fail with a replyError, and must call save.
func (c *call) splice(r *record, from, to int, items ...string) {
	if !r.private {
		c.steps -= len(r.Items)
		r.Items, r.private = slices.Clone(r.Items), true
	}
	if from == 0 && len(items) == 0 { // a queue loses its head without moving
		r.Items = r.Items[to:]
		return
	}
	if len(items) != to-from {
		c.steps -= (len(r.Items) - to) / movesPerStep
	}
	c.steps -= itemSteps(items)
	r.Items = slices.Replace(r.Items, from, to, items...)
}

// save stores a collection that splice may have changed. An empty one is deleted.
func (c *call) save(r *record, kind keyspace.Kind) error {
	switch {
	case !r.private:
		return nil
	case r.Native:
		return refuseNative(r)
	case len(r.Items) == 0:
		_, err := c.remove(r)
		return err
	case !r.exists():
		return c.put(r, keyspace.Value{Kind: kind, Items: r.Items}, 0)
	}
	if c.edits == nil {
		c.edits = map[string]record{}
	}
	if _, listed := c.edits[r.key.Name]; !listed {
		c.editOrder = append(c.editOrder, r.key.Name)
		c.steps -= writeSteps
	}
	c.edits[r.key.Name] = *r
	return c.spend(0)
}

func (c *call) flushEdits() error {
	for _, name := range c.editOrder {
		r, pending := c.edits[name]
		if !pending {
			continue
		}
		delete(c.edits, name)
		if err := c.draft.Put(r.key, r.Value, keyspace.KeepTTL); err != nil {
			return err
		}
	}
	return nil
}

// findPair returns the index of a hash's field or a sorted set's member, or -1. It
// starts where the last search ended, so a script that visits each in order is linear.
func (c *call) findPair(r *record, name string) (int, error) {
	found, compared := -1, 0
	for i := c.lastFound; found < 0 && compared < len(r.Items)/2; i += 2 {
		if i >= len(r.Items) {
			i = 0
		}
		compared++
		if r.Items[i] == name {
			found, c.lastFound = i, i
		}
	}
	return found, c.spendOnCompares(compared, name)
}

func (c *call) spendOnCompares(count int, text string) error {
	return c.spend(1 + count*(1+len(text)/128)/comparesPerStep)
}
