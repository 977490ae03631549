package fsm

import (
	"iter"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
)

const (
	maxEvents     = 100_000
	maxEventBytes = 64 << 20 // of names and other text
	// maxEventNames applies from format 2 on. A short name takes more memory than
	// its text.
	maxEventNames = 1_000_000
	// maxDroppedBytes bounds the dropped events that the slice's array still points to.
	maxDroppedBytes = 8 << 20
)

// eventKind numbers are stored.
type eventKind uint8

const (
	eventQueued  eventKind = 0
	eventLeft    eventKind = 1
	eventGranted eventKind = 2
	eventEnded   eventKind = 3
	eventFreed   eventKind = 4
	eventUpdated eventKind = 5 // from format 2 on
)

var eventTypes = [...]api.EventType{api.EventQueued, api.EventLeft, api.EventGranted, api.EventEnded, api.EventFreed, api.EventUpdated}

// event is one record of the history. It never changes once recorded.
type event struct {
	cause
	kind        eventKind
	shared      bool
	redis       bool
	permits     int32
	wall        int64
	token       uint64
	locks       []string
	label       string
	owner       string
	key         string        // empty in format 1, which does not store it
	took        time.Duration // the wait or the hold that it ends
	minHoldLeft time.Duration
}

func (e *event) size() int {
	n := len(e.label) + len(e.owner) + len(e.key)
	for _, name := range e.locks {
		n += len(name)
	}
	if r := e.revocation; r != nil {
		n += len(r.Reason) + len(r.By) + len(r.Key)
	}
	return n
}

// history is the latest events. No element of events is ever overwritten, so
// a snapshot can share the slice.
type history struct {
	revision uint64 // that of the last event
	events   []*event
	bytes    int
	names    int
	dropped  int // bytes, since the slice was last copied
}

func (h *history) add(e *event) {
	h.revision++
	h.events = append(h.events, e)
	h.bytes += e.size()
	h.names += len(e.locks)
	for len(h.events) > maxEvents || h.bytes > maxEventBytes {
		h.dropOldest()
	}
}

func (h *history) dropOldest() {
	const nameOverhead = 32
	size, names := h.events[0].size(), len(h.events[0].locks)
	h.bytes, h.names, h.events = h.bytes-size, h.names-names, h.events[1:]
	if h.dropped += size + names*nameOverhead; h.dropped > maxDroppedBytes {
		h.events, h.dropped = slices.Clone(h.events), 0
	}
}

// since returns the events after a revision, and false if some are gone.
func (h *history) since(revision uint64) ([]*event, bool) {
	n := h.revision - min(revision, h.revision)
	if n > uint64(len(h.events)) {
		return h.events, false
	}
	return h.events[len(h.events)-int(n):], true
}

// record completes an event from its claim, and adds it to the history.
func (s *State) record(c *claim, e event) {
	e.wall, e.token, e.shared, e.permits = s.entry.Wall, c.token, c.shared, c.permits
	e.locks, e.label, e.owner = c.names(), c.label, c.ownerName()
	if s.format >= 2 {
		e.key, e.redis = c.key, c.phase == forKey
	}
	s.history.add(&e)
	for s.format >= 2 && s.history.names > maxEventNames {
		s.history.dropOldest()
	}
	for _, l := range c.locks {
		s.saveLock(l)
		l.revision = s.history.revision
	}
}

// Revision returns the revision of the latest event.
func (s *State) Revision() uint64 { return s.history.revision }

// HistoryStart returns the oldest event kept, or nil if none has been dropped.
func (s *State) HistoryStart() *api.HistoryStart {
	h := &s.history
	if h.revision == uint64(len(h.events)) {
		return nil
	}
	return &api.HistoryStart{Revision: h.revision - uint64(len(h.events)) + 1, Time: wallTime(h.events[0].wall)}
}

// Events returns the events after a revision, oldest first, and whether the
// history still reaches back that far. Later entries do not disturb the
// sequence, so it can be read without the lock that guards the state.
func (s *State) Events(after uint64) (events iter.Seq[api.Event], complete bool) {
	kept, complete := s.history.since(after)
	first := s.history.revision - uint64(len(kept)) + 1
	return func(yield func(api.Event) bool) {
		for i, e := range kept {
			if !yield(e.view(first + uint64(i))) {
				return
			}
		}
	}, complete
}

// ChangedSince reports whether a lock may have changed after a revision. For
// a free lock only the history can tell, and past its end the answer is yes.
func (s *State) ChangedSince(name string, revision uint64) bool {
	changed, search := s.ChangedSinceLater(name, revision)
	return changed || search != nil && search()
}

// ChangedSinceLater is ChangedSince in constant time. If only a search of the
// history can tell, it returns false and that search, which needs no lock.
func (s *State) ChangedSinceLater(name string, revision uint64) (changed bool, search func() bool) {
	if revision > s.history.revision {
		return true, nil // it is from another cluster
	}
	if l, ok := s.locks.Get(name); ok {
		return l.revision > revision, nil
	}
	events, complete := s.history.since(revision)
	if !complete || len(events) == 0 {
		return !complete, nil
	}
	return false, func() bool {
		return slices.ContainsFunc(events, func(e *event) bool { return slices.Contains(e.locks, name) })
	}
}

func (e *event) view(revision uint64) api.Event {
	v := api.Event{
		Revision: revision, Type: eventTypes[e.kind], Time: wallTime(e.wall),
		Locks: e.locks, Mode: modeOf(e.shared), Token: e.token, Label: e.label, Owner: e.owner, Key: e.key,
		MinHoldLeftMs: e.minHoldLeft.Milliseconds(), Revocation: e.revocation, Permits: shownPermits(e.permits), Redis: e.redis,
	}
	if e.kind == eventGranted || e.kind == eventLeft {
		v.WaitedMs = e.took.Milliseconds()
	} else {
		v.HeldMs = e.took.Milliseconds()
	}
	switch e.how {
	case outcomeUnknown:
	case outcomeBusy:
		v.Reason = api.ReasonExpired
	case outcomeSessionEnded:
		v.Reason, v.SessionReason = api.ReasonSessionEnded, e.session.reason()
	default:
		v.Reason = e.how.reason()
	}
	return v
}
