// Package activity says which locks and API keys are busiest, for GET /v1/top.
//
// Its figures have three sources:
//
//   - Waiters come from an index in the replicated state, so they are exact and
//     the same under any leader.
//   - Grants and finished waits come from the history. Every node reads that
//     behind the commit path, so a new leader already has them.
//   - Refusals are in no history. The leader counts those that it gives, and a
//     new leader starts from zero.
//
// The last two are kept in a window of a fixed number of slots, each with a
// fixed number of counters (window.go). When more locks are in use than that,
// the least active are forgotten, and the reply says so.
package activity

import (
	"iter"
	"sync"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

// State is a node's copy of the replicated state.
type State interface {
	// Read calls view while no entry is applied. The channel closes at the next event.
	Read(view func(*fsm.State)) <-chan struct{}
}

// Tracker counts one node's recent activity. It is safe for concurrent use.
type Tracker struct {
	state             State
	history, refusals window

	catchingUp sync.Mutex // guards revision
	revision   uint64     // of the last event counted
}

// New returns a tracker, which counts events only when CatchUp or Top is called.
func New(state State) *Tracker {
	t := &Tracker{state: state}
	t.RestartRefusals()
	return t
}

// CatchUp counts the events since the last call, and returns a channel that
// closes at the next one. It locks the state only to get the iterator.
func (t *Tracker) CatchUp() <-chan struct{} {
	t.catchingUp.Lock()
	defer t.catchingUp.Unlock()
	var events iter.Seq[api.Event]
	var complete bool
	more := t.state.Read(func(s *fsm.State) { events, complete = s.Events(t.revision) })
	now := time.Now()
	oldest := oldestStart(now)
	for e := range events {
		at := e.Time
		if at.After(now) { // the leader's clock is ahead of this node's
			at = now
		}
		if !complete {
			t.history.restart(at)
			complete = true
		}
		t.revision = e.Revision
		switch {
		case at.Before(oldest):
		case e.Type == api.EventGranted:
			t.history.add(now, at, e.Key, e.Locks, counts{waitMs: e.WaitedMs, grants: 1})
		case e.Type == api.EventLeft:
			t.history.add(now, at, e.Key, e.Locks, counts{waitMs: e.WaitedMs})
		}
	}
	return more
}

// Refused counts a refusal of a key's call, and of the locks that it was for.
func (t *Tracker) Refused(key string, locks []string) {
	now := time.Now()
	t.refusals.add(now, now, key, locks, counts{refusals: 1})
}

// RestartRefusals counts refusals from zero. Call it when the leader changes.
func (t *Tracker) RestartRefusals() { t.refusals.restart(time.Now()) }
