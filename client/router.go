package client

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

var errMoved = errors.New("the client moved to another node")

// router keeps one link in use, to the leader if it can. Leaving a link fails
// its requests, parked ones too, and their callers send them again: every call
// carries an id that makes this safe.
type router struct {
	cfg      *Config
	ctx      context.Context
	stop     context.CancelCauseFunc
	current  atomic.Pointer[link]
	outage   atomic.Pointer[outage] // nil while the cluster answers
	batchers [tracks]batcher

	// These tell the monitor whether, and how closely, to watch.
	open       atomic.Int64 // attempts in flight
	nonWaiting atomic.Int64 // those of them that cannot park
	lastWait   atomic.Int64 // the instant at which the last one that can began
	wake       chan struct{}

	mu      sync.Mutex // orders spawn and close
	running sync.WaitGroup
}

// outage is a run of failures with no answer between them.
type outage struct {
	since instant
	last  error
}

func newRouter(cfg *Config) *router {
	r := &router{cfg: cfg, wake: make(chan struct{}, 1)}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	r.current.Store(r.newLink(0))
	for i := range r.batchers {
		r.batchers[i].router, r.batchers[i].track = r, track(i)
	}
	r.spawn(r.monitor)
	return r
}

func (r *router) newLink(endpoint int) *link { return newLink(r.ctx, r.cfg, endpoint) }

// spawn runs f in a goroutine that close waits for, unless it is too late.
func (r *router) spawn(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() == nil {
		r.running.Go(f)
	}
}

func (r *router) close() {
	r.mu.Lock()
	r.stop(ErrClosed)
	r.mu.Unlock()
	r.running.Wait()
}

// begin and end bracket each attempt.
func (r *router) begin(waits bool) {
	if waits {
		r.lastWait.Store(int64(now()))
	} else {
		r.nonWaiting.Add(1)
	}
	if r.open.Add(1) == 1 {
		select {
		case r.wake <- struct{}{}:
		default:
		}
	}
}

func (r *router) end(waits bool) {
	if !waits {
		r.nonWaiting.Add(-1)
	}
	r.open.Add(-1)
}

// answered notes that the cluster works, as seen through l.
func (r *router) answered(l *link) {
	l.lastAnswer.Store(int64(now()))
	if r.outage.Load() != nil {
		r.outage.Store(nil)
	}
}

func (r *router) noteOutage(err error) {
	since := now()
	if earlier := r.outage.Load(); earlier != nil {
		since = earlier.since
	}
	r.outage.Store(&outage{since, err})
}

// failOver gives up l for the next endpoint, unless that has been done.
func (r *router) failOver(l *link, why error) {
	if r.current.Load() != l {
		return
	}
	r.noteOutage(why)
	next := r.newLink((l.endpoint + 1) % len(r.cfg.Endpoints))
	if !r.replace(l, next, why) {
		next.close(errMoved)
	}
}

func (r *router) replace(old, next *link, why error) bool {
	if !r.current.CompareAndSwap(old, next) {
		return false
	}
	old.close(why)
	return true
}
