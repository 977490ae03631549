package raft

import (
	"iter"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

// watch is a read's wait for a change in one lock.
type watch struct {
	lock  string
	after uint64
	timer *time.Timer
}

// Watch sends a read that is done to its Done once more: when the lock has
// changed after a revision, or the wait is over.
func (req *Request) Watch(lock string, after uint64, wait time.Duration) {
	r := req.leaderTerm
	// The state is held still until the watch is in place, so no change is missed.
	r.node.Read(func(s *fsm.State) {
		changed := s.ChangedSince(lock, after)
		r.mu.Lock()
		defer r.mu.Unlock()
		switch {
		case changed:
			req.finish(fsm.Result{})
		case r.over:
			req.fail(ErrNotApplied)
		default:
			if r.watches[lock] == nil {
				r.watches[lock] = map[*Request]struct{}{}
			}
			r.watches[lock][req] = struct{}{}
			req.watch = &watch{lock, after, time.AfterFunc(wait, func() { r.timeOut(req) })}
		}
	})
}

func (r *leaderTerm) timeOut(req *Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unwatch(req) {
		req.finish(fsm.Result{})
	}
}

// unwatch reports whether the request was watching.
func (r *leaderTerm) unwatch(req *Request) bool {
	w := req.watch
	if w == nil {
		return false
	}
	req.watch = nil
	w.timer.Stop()
	if delete(r.watches[w.lock], req); len(r.watches[w.lock]) == 0 {
		delete(r.watches, w.lock)
	}
	return true
}

// publishEvents shows the last entry's events to the watches and the metrics.
func (r *leaderTerm) publishEvents() {
	var events iter.Seq[api.Event]
	r.node.Read(func(s *fsm.State) {
		events, _ = s.Events(r.revision) // the history outlasts one entry
		r.revision = s.Revision()
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	for e := range events {
		r.node.metrics.count(&e)
		for _, lock := range e.Locks {
			for req := range r.watches[lock] {
				if e.Revision > req.watch.after && r.unwatch(req) {
					req.finish(fsm.Result{})
				}
			}
		}
	}
}
