package fsm

import (
	"slices"
	"time"

	"github.com/picketlock/picket/internal/keyspace"
)

// effectsFit checks the leader's draft again, and changes nothing. It fails only if the
// draft was made on another state, or if the draft has a bug.
func (s *State) effectsFit(fx *effects) bool {
	if s.format < 2 || fx.batches != s.keyspace.batches || fx.firstToken != s.lastToken || fx.now != s.now {
		return false
	}
	scratch := &s.keyspace.scratch
	scratch.prepare(len(fx.steps))
	defer scratch.reset()
	trial, granted := overlay{s, s.now, scratch.changed}, scratch.granted
	for i := range fx.steps {
		e := &fx.steps[i]
		if e.op > opDelete {
			continue
		}
		next, ok := trial.after(e)
		// Invariant: a key's token is new, and no other key gets it.
		if e.op == opCreate && e.token != 0 {
			ok = ok && e.token > fx.firstToken && e.token <= fx.lastToken && !granted[e.token]
			granted[e.token] = true
		}
		if !ok {
			return false
		}
		scratch.records[i] = next
		trial.changed[e.name] = &scratch.records[i]
	}
	return true
}

// fitScratch is the memory that effectsFit reuses from one entry to the next.
type fitScratch struct {
	records []keyRecord
	changed map[string]*keyRecord
	granted map[uint64]bool
}

func (f *fitScratch) prepare(steps int) {
	if f.changed == nil {
		f.changed, f.granted = map[string]*keyRecord{}, map[uint64]bool{}
	}
	f.records = slices.Grow(f.records[:0], steps)[:steps]
}

// reset lets go of large maps, since clearing one costs as much as its capacity.
func (f *fitScratch) reset() {
	const maxKept = 1024
	if len(f.records) > maxKept {
		*f = fitScratch{}
	}
	clear(f.records)
	clear(f.changed)
	clear(f.granted)
}

// overlay is the keys of a state at a given time, with some changes on top.
type overlay struct {
	state   *State
	now     time.Duration
	changed map[string]*keyRecord
}

// stored returns a key even if it is due.
func (o *overlay) stored(name string) keyRecord {
	if r := o.changed[name]; r != nil {
		return *r
	}
	if k := o.state.keyspace.keys[name]; k != nil {
		return k.record()
	}
	return keyRecord{name: name}
}

// live returns a key as commands see it: one that is due is gone.
func (o *overlay) live(name string) keyRecord {
	if r := o.stored(name); !keyIsDue(r.until, o.now) {
		return r
	}
	return keyRecord{name: name}
}

// after returns a key as it is after an effect, and whether that effect is allowed.
//
// Invariant: a key takes a lock only from the live key that the effect names, or when
// no native claim holds the lock or waits for it.
func (o *overlay) after(e *effect) (next keyRecord, ok bool) {
	old := o.live(e.name)
	switch e.op {
	case opCreate:
		next = keyRecord{name: e.name, key: e.key, content: keyspace.Value{Kind: e.kind, Items: e.items}, token: e.token, until: e.until}
		if e.token != 0 && old.token == 0 {
			_, taken := o.state.takenNatively(e.name, o.now)
			return next, !taken && e.replaces == 0
		}
		return next, e.replaces == old.token && (e.token == 0 || e.token > old.token)
	case opEdit:
		if !old.exists() || old.token != e.token || e.head+e.tail > len(old.content.Items) {
			return old, false
		}
		old.until = e.until
		if !e.changes(old.content.Items) {
			return old, true
		}
		old.content.Items = e.splice(old.content.Items)
		return old, old.content.Kind != keyspace.String && checkValue(old.content) == nil
	}
	return keyRecord{name: e.name}, old.exists() && old.token == e.token
}
