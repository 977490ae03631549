package proposer

import (
	"iter"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/outcome"
)

// watch is a read's wait for a change in one lock.
type watch struct {
	lock  string
	after uint64
	timer *time.Timer
}

// Watch finishes a read once more, after it is done: when the lock has
// changed after a revision, or the wait is over.
func (req *Request) Watch(lock string, after uint64, wait time.Duration) {
	p := req.proposer
	var search func() bool
	// The state is held still until the watch is in place, so no change is missed.
	p.config.State.Read(func(s *fsm.State) {
		var changed bool
		changed, search = s.ChangedSinceLater(lock, after)
		p.mu.Lock()
		defer p.mu.Unlock()
		switch {
		case changed:
			req.finish(fsm.Result{})
		case p.ended:
			req.fail(outcome.ErrNotApplied)
		default:
			if p.watches[lock] == nil {
				p.watches[lock] = map[*Request]struct{}{}
			}
			p.watches[lock][req] = struct{}{}
			req.watch = &watch{lock, after, time.AfterFunc(wait, func() { p.endWatch(req) })}
		}
	})
	// The history is searched here, where no entry waits for it.
	if search != nil && search() {
		p.endWatch(req)
	}
}

func (p *Proposer) endWatch(req *Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unwatch(req) {
		req.finish(fsm.Result{})
	}
}

// unwatch reports whether the request was watching.
func (p *Proposer) unwatch(req *Request) bool {
	w := req.watch
	if w == nil {
		return false
	}
	req.watch = nil
	w.timer.Stop()
	if delete(p.watches[w.lock], req); len(p.watches[w.lock]) == 0 {
		delete(p.watches, w.lock)
	}
	return true
}

// publishEvents passes the last entry's events to the watches and the metrics.
func (p *Proposer) publishEvents() {
	var events iter.Seq[api.Event]
	p.config.State.Read(func(s *fsm.State) {
		events, _ = s.Events(p.revision) // the history outlasts one entry
		p.revision = s.Revision()
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	var e api.Event // escapes, so all events share it
	for e = range events {
		p.config.Observer.Event(&e)
		for _, lock := range e.Locks {
			for req := range p.watches[lock] {
				if e.Revision > req.watch.after && p.unwatch(req) {
					req.finish(fsm.Result{})
				}
			}
		}
	}
}
