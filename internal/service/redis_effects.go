package service

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/keyspace"
)

// A Redis renewal or unlock is a script like any other, so only its effects tell
// what it is. The rate quota and top's refusals both go by those.

// commandEffects is what one command or script has done to the keyspace.
type commandEffects struct {
	// grants says that it created a key, except for a helper key: Redisson's unlock
	// creates one.
	grants bool
	// keepsOrFrees says that it extended, shrank or deleted a key.
	keepsOrFrees bool
	// rewrites says that it changed a string that existed, and publishes that it published.
	// A semaphore's release and a latch's count-down do both.
	rewrites, publishes bool
	changed             bool
	// created lists the helper keys that it made, whose expiry extends nothing.
	created []keyspace.Key
	// taken is the first lock that it found held.
	taken   string
	refusal *api.Error
	// charged says that it has counted in its key's rate.
	charged bool
}

// exempt reports whether the command is like a renewal or a release.
func (e *commandEffects) exempt() bool {
	return !e.grants && (e.rewrites && e.publishes || e.keepsOrFrees)
}

// refusalOf returns what top counts against the command, or nil. A command that may
// take a lock is busy if it found one held and changed nothing.
func (e *commandEffects) refusalOf(command []string) *api.Error {
	if e.refusal != nil || e.changed || e.taken == "" {
		return e.refusal
	}
	mayTake := func(name string) bool { return strings.EqualFold(name, command[0]) }
	if slices.ContainsFunc([]string{"SET", "SETNX", "MSETNX", "EVAL", "EVALSHA"}, mayTake) {
		return &api.Error{Code: api.CodeBusy, Lock: e.taken}
	}
	return nil
}

// judgingDraft notes a command's effects, and drops them if the key is past its rate.
type judgingDraft struct {
	keyspace.Draft
	service *Service
	key     *keys.Key
	effects commandEffects
	loaded  bool // in the present call of Atomically
}

func (d *judgingDraft) Atomically(run func() error) error {
	err := d.Draft.Atomically(func() error {
		d.loaded = false
		err := run()
		if d.key.Rate == 0 || d.loaded || d.effects.charged || err == nil && d.effects.exempt() {
			return err
		}
		// A command that fails keeps its own error: an unlock's NOSCRIPT must be seen.
		refusal := d.service.takeRate(d.key)
		if refusal != nil && err == nil {
			return refusal
		}
		d.effects.charged = refusal == nil
		return err
	})
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		d.effects.refusal = refusal
	}
	return err
}

// LoadScript is free, since the script may be an unlock. Scripts have a limit of their own.
func (d *judgingDraft) LoadScript(sha, source string) error {
	d.loaded = true
	return d.Draft.LoadScript(sha, source)
}

func (d *judgingDraft) Get(key keyspace.Key) (keyspace.Record, error) {
	r, err := d.Draft.Get(key)
	if d.effects.taken == "" && (r.Native || r.Kind.HoldsLock()) {
		if _, helper := keyspace.Subject(key.Name); !helper {
			d.effects.taken = key.LockName()
		}
	}
	return r, err
}

func (d *judgingDraft) Put(key keyspace.Key, value keyspace.Value, ttl time.Duration) error {
	d.effects.changed = true
	if d.key.Rate > 0 {
		d.judgePut(key, value, ttl)
	}
	return d.Draft.Put(key, value, ttl)
}

func (d *judgingDraft) judgePut(key keyspace.Key, value keyspace.Value, ttl time.Duration) {
	old, _ := d.Draft.Get(key) // Put reports the error
	_, helper := keyspace.Subject(key.Name)
	switch e := &d.effects; {
	case old.Kind != value.Kind && helper:
		e.created = append(e.created, key)
	case old.Kind != value.Kind:
		e.grants = true
	case value.Kind == keyspace.String && !slices.Equal(old.Items, value.Items):
		e.rewrites = true
	case ttl > 0 || len(value.Items) < len(old.Items):
		e.keepUp(key)
	}
}

func (e *commandEffects) keepUp(key keyspace.Key) {
	e.changed, e.keepsOrFrees = true, e.keepsOrFrees || !slices.Contains(e.created, key)
}

func (d *judgingDraft) Expire(key keyspace.Key, ttl time.Duration) error {
	d.effects.keepUp(key)
	return d.Draft.Expire(key, ttl)
}

func (d *judgingDraft) Delete(key keyspace.Key) error {
	d.effects.keepUp(key)
	return d.Draft.Delete(key)
}

func (d *judgingDraft) Publish(channel, message string) error {
	d.effects.publishes = true
	return d.Draft.Publish(channel, message)
}
