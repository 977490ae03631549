package client

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
)

// balancedRedials is how many connections in a row may fail before the client
// leaves a balancer for another endpoint.
const balancedRedials = 3

var errMoved = errors.New("the client moved to another node")

// router keeps one link in use, to the leader if it can. A failover fails the
// link's requests, waits included, and their callers send them again: every call
// carries an id that makes this safe.
type router struct {
	*environment
	cfg         *Config
	client      leaseHolder
	credentials credentialSource
	ctx         context.Context
	stop        context.CancelCauseFunc
	current     atomic.Pointer[link]
	outage      atomic.Pointer[outage] // nil while the cluster answers
	batchers    [tracks]batcher

	configured   []*endpoint                 // from Config.Endpoints; only these vote
	endpoints    atomic.Pointer[[]*endpoint] // those, and then the learned members
	cluster      atomic.Pointer[string]      // see clusterID
	identified   atomic.Bool                 // a vote has succeeded
	vote         atomic.Pointer[vote]        // the latest
	foreignReply chan struct{}               // signalled when an endpoint names another cluster

	// These tell the monitor whether, and how closely, to watch.
	open       atomic.Int64 // attempts in flight
	nonWaiting atomic.Int64 // attempts in flight that cannot wait in a queue
	lastWait   atomic.Int64 // when the latest attempt that can wait began
	wake       chan struct{}

	warning sync.Mutex // held while Config.OnWarning runs
	mu      sync.Mutex // orders spawn and close
	running sync.WaitGroup
}

// leaseHolder is what the router needs of the Client.
type leaseHolder interface {
	hasLeases() bool
	// leaveCluster ends every lease, and calls adopt before another can begin.
	leaveCluster(why string, adopt func())
}

// outage is a run of failures with no answer between them.
type outage struct {
	since instant
	last  error
}

func newRouter(cfg *Config, env *environment, client leaseHolder) (*router, error) {
	r := &router{environment: env, cfg: cfg, client: client, wake: make(chan struct{}, 1), foreignReply: make(chan struct{}, 1)}
	r.credentials.now, r.credentials.warn = env.now, r.warn
	if err := r.credentials.open(cfg); err != nil {
		return nil, err
	}
	for _, url := range cfg.Endpoints {
		r.configured = append(r.configured, &endpoint{url: url})
	}
	r.endpoints.Store(&r.configured)
	r.cluster.Store(&cfg.Cluster)
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	r.current.Store(r.newLink(r.configured[0]))
	for i := range r.batchers {
		r.batchers[i].router, r.batchers[i].track = r, track(i)
	}
	r.spawn(r.monitor)
	return r, nil
}

// spawn runs f in a goroutine that close waits for. It reports false, and does
// nothing, if the router is closed.
func (r *router) spawn(f func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return false
	}
	r.running.Go(f)
	return true
}

// warn has a goroutine of its own, so that a blocked log delays no renewal.
func (r *router) warn(warning error) {
	r.spawn(func() {
		r.warning.Lock()
		defer r.warning.Unlock()
		if r.cfg.OnWarning != nil {
			r.cfg.OnWarning(warning)
		} else {
			slog.Warn("picket: " + warning.Error())
		}
	})
}

// signal wakes the reader of a channel that has room for one signal.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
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
		signal(r.wake)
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
	l.failures.Store(0)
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

// requestFailed acts on a request that got no answer from the cluster. Behind
// a balancer the other requests may be on healthy nodes, so they are left open.
func (r *router) requestFailed(conn *connection, why error) {
	l := conn.link
	if foreign, ok := errors.AsType[*foreignError](why); ok {
		r.noteReport(statusReport{link: l, cluster: foreign.cluster})
		signal(r.foreignReply) // also if an older node did not name its cluster
	}
	if r.current.Load() == l && l.endpoint.balanced() && !untrusted(why) {
		r.noteOutage(why)
		if !conn.redial() || l.failures.Add(1) < balancedRedials || len(*r.endpoints.Load()) == 1 {
			return
		}
	}
	r.failOver(l, why)
}

// failOver moves from l to the next endpoint, unless l is no longer in use.
func (r *router) failOver(l *link, why error) {
	if r.current.Load() != l {
		return
	}
	r.noteOutage(why)
	l.endpoint.firstAddress.Store(l.connection(callTrack).firstAddress + 1)
	next := r.newLink(r.endpointAfter(l.endpoint))
	if !r.replace(l, next, why) {
		next.close(errMoved)
	}
}

// endpointAfter skips the endpoints of other clusters, unless there are only those.
func (r *router) endpointAfter(last *endpoint) *endpoint {
	all := *r.endpoints.Load()
	next := slices.Index(all, last) + 1 // the first, if last was a member that has left
	for i := range all {
		if ep := all[(next+i)%len(all)]; !ep.recentlyForeign(r.now()) {
			return ep
		}
	}
	return all[next%len(all)]
}

func (r *router) replace(old, next *link, why error) bool {
	if !r.current.CompareAndSwap(old, next) {
		return false
	}
	old.close(why)
	return true
}
