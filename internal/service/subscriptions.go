package service

import (
	"context"
	"iter"
	"sync"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

// eventHub wakes the event streams that a new event concerns. One goroutine reads
// each event once, and looks its locks up among the streams' prefixes, so a stream
// that matches nothing costs a commit nothing. It runs while any stream is open.
type eventHub struct {
	state State

	mu      sync.Mutex
	scanned uint64                                // the last revision looked at
	asleep  map[string]map[*subscription]struct{} // by prefix; those whose first is zero
	lengths map[int]int                           // how many prefixes of each length asleep has
	open    int
	stop    func() // ends the goroutine, and waits for it
}

// subscription is one stream's place in the hub.
//
// Invariant: of the revisions after since, up to hub.scanned, first is the first
// that may match. It is zero if none does.
type subscription struct {
	prefixes     []string
	wake         chan struct{}
	since, first uint64
}

func (h *eventHub) subscribe(prefixes []string) *subscription {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open++; h.open == 1 {
		h.start()
	}
	sub := &subscription{prefixes: prefixes, wake: make(chan struct{}, 1)}
	h.putToSleep(sub)
	return sub
}

func (h *eventHub) start() {
	h.asleep, h.lengths = map[string]map[*subscription]struct{}{}, map[int]int{}
	h.state.Read(func(s *fsm.State) { h.scanned = s.Revision() })
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-h.scan():
			case <-ctx.Done():
			}
		}
	})
	h.stop = func() {
		cancel()
		running.Wait()
	}
}

func (h *eventHub) unsubscribe(sub *subscription) {
	h.mu.Lock()
	h.remove(sub)
	h.open--
	last, stop := h.open == 0, h.stop
	h.mu.Unlock()
	if last {
		stop()
	}
}

// skip takes the revision that a stream has read up to, and moves it past events
// that cannot match. unread says that the stream must read the history from there.
func (h *eventHub) skip(sub *subscription, after uint64) (_ uint64, unread bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case after < sub.since:
		return after, true
	case sub.first == 0:
		return max(after, h.scanned), false
	}
	after = max(after, sub.first-1)
	h.putToSleep(sub)
	return after, true
}

// scan wakes the streams that the new events concern, and returns a channel that
// closes when there are more.
func (h *eventHub) scan() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	var events iter.Seq[api.Event]
	var complete bool
	var latest uint64
	more := h.state.Read(func(s *fsm.State) {
		events, complete = s.Events(h.scanned)
		latest = s.Revision()
	})
	if !complete { // each stream finds out for itself what it has missed
		for prefix := range h.asleep {
			h.wake(prefix, h.scanned+1)
		}
	}
	for e := range events {
		for length := range h.lengths {
			for _, name := range e.Locks {
				if length <= len(name) {
					h.wake(name[:length], e.Revision)
				}
			}
		}
	}
	h.scanned = latest
	return more
}

func (h *eventHub) wake(prefix string, revision uint64) {
	for sub := range h.asleep[prefix] {
		h.remove(sub)
		sub.first = revision
		select {
		case sub.wake <- struct{}{}:
		default:
		}
	}
}

func (h *eventHub) putToSleep(sub *subscription) {
	sub.since, sub.first = h.scanned, 0
	for _, prefix := range sub.prefixes {
		if h.asleep[prefix] == nil {
			h.asleep[prefix] = map[*subscription]struct{}{}
			h.lengths[len(prefix)]++
		}
		h.asleep[prefix][sub] = struct{}{}
	}
}

func (h *eventHub) remove(sub *subscription) {
	if sub.first != 0 {
		return
	}
	for _, prefix := range sub.prefixes {
		if delete(h.asleep[prefix], sub); len(h.asleep[prefix]) > 0 {
			continue
		}
		delete(h.asleep, prefix)
		if h.lengths[len(prefix)]--; h.lengths[len(prefix)] == 0 {
			delete(h.lengths, len(prefix))
		}
	}
}
