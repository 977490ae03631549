package client

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

var errMoved = errors.New("the client moved to another node")

// router keeps one link in use, to the leader if it can. A failover fails the
// link's requests, waits included, and their callers send them again: every call
// carries an id that makes this safe.
type router struct {
	*environment
	cfg      *Config
	ctx      context.Context
	stop     context.CancelCauseFunc
	current  atomic.Pointer[link]
	outage   atomic.Pointer[outage] // nil while the cluster answers
	batchers [tracks]batcher

	// These tell the monitor whether, and how closely, to watch.
	open       atomic.Int64 // attempts in flight
	nonWaiting atomic.Int64 // attempts in flight that cannot wait in a queue
	lastWait   atomic.Int64 // when the latest attempt that can wait began
	wake       chan struct{}

	mu      sync.Mutex // orders spawn and close
	running sync.WaitGroup
}

// outage is a run of failures with no answer between them.
type outage struct {
	since instant
	last  error
}

func newRouter(cfg *Config, env *environment) *router {
	r := &router{environment: env, cfg: cfg, wake: make(chan struct{}, 1)}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	r.current.Store(r.newLink(0))
	for i := range r.batchers {
		r.batchers[i].router, r.batchers[i].track = r, track(i)
	}
	r.spawn(r.monitor)
	return r
}

func (r *router) newLink(endpoint int) *link { return newLink(r.ctx, r.cfg, r.environment, endpoint) }

// spawn runs f in a goroutine that close waits for, unless the router is closed.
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
		r.lastWait.Store(int64(r.now()))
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
	l.lastAnswer.Store(int64(r.now()))
	if r.outage.Load() != nil {
		r.outage.Store(nil)
	}
}

func (r *router) noteOutage(err error) {
	since := r.now()
	if earlier := r.outage.Load(); earlier != nil {
		since = earlier.since
	}
	r.outage.Store(&outage{since, err})
}

// failOver moves from l to the next endpoint, unless l is no longer in use.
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
