package faults

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// patientWait outlasts any round, so a waiter that is never served keeps its
// worker from finishing.
const patientWait = time.Hour

// kind is a way to use the locks of a cell.
type kind struct {
	name  string
	locks []string
	// shape fills in what makes a claim one of this kind.
	shape func(rng *rand.Rand, r *api.AcquireRequest)
	// owned claims belong to a session's owner, which re-enters and nests.
	owned bool
	// changes says that holders replace their TTLs and values.
	changes bool
	// format2 says that the last release cannot serve this kind.
	format2 bool
}

func kinds() []kind {
	one, three := []string{"a"}, []string{"a", "b", "c"}
	readWrite := func(rng *rand.Rand, r *api.AcquireRequest) {
		if chance(rng, 60) {
			r.Mode = api.Shared
		}
	}
	semaphore := func(rng *rand.Rand, r *api.AcquireRequest) { r.Mode, r.Limit = api.Shared, new(1+rng.Int64N(3)) }
	weighted := func(rng *rand.Rand, r *api.AcquireRequest) {
		r.Mode, r.Limit, r.Permits = api.Shared, new(3+rng.Int64N(3)), new(1+rng.Int64N(3))
	}
	unfair := func(rng *rand.Rand, r *api.AcquireRequest) { r.Priority = rng.Int64N(3) }
	return []kind{
		{name: "mutex", locks: one, shape: func(_ *rand.Rand, r *api.AcquireRequest) { r.Value = r.ID }},
		{name: "read-write", locks: one, shape: readWrite},
		{name: "semaphore", locks: one, shape: semaphore},
		{name: "permits", locks: one, shape: weighted, owned: true, format2: true},
		{name: "changing", locks: one, shape: readWrite, changes: true, format2: true},
		{name: "unfair", locks: one, shape: unfair},
		{name: "multi", locks: three, shape: readWrite},
		{name: "owned", locks: three, shape: readWrite, owned: true},
		{name: "timed", locks: one, shape: func(rng *rand.Rand, r *api.AcquireRequest) {
			if r.Value = r.ID; chance(rng, 30) {
				r.MinHoldMs = 1 + rng.Int64N(100)
			} else if r.Session == "" {
				r.MaxHoldMs = new(500 + rng.Int64N(300))
			}
		}},
		{name: "mixed", locks: three, format2: true, shape: func(rng *rand.Rand, r *api.AcquireRequest) {
			unfair(rng, r)
			if readWrite(rng, r); chance(rng, 25) {
				pick(rng, []func(*rand.Rand, *api.AcquireRequest){semaphore, weighted})(rng, r)
			}
		}},
	}
}

// claimIn returns a claim of this kind on some of a cell's locks, in any order.
func (k kind) claimIn(rng *rand.Rand, cell, session string) *api.AcquireRequest {
	r := identified(api.AcquireRequest{Session: session})
	for _, i := range rng.Perm(len(k.locks))[:1+rng.IntN(min(2, len(k.locks)))] {
		r.Locks = append(r.Locks, cell+"/"+k.locks[i])
	}
	r.WaitMs = pick(rng, []int64{0, 1 + rng.Int64N(300), patientWait.Milliseconds(), patientWait.Milliseconds()})
	k.shape(rng, r)
	return r
}

// httpWorker takes and gives up one cell's locks, and now and then misbehaves:
// it gives up at the grant, pauses past its lease, dies, or revokes a holder.
type httpWorker struct {
	*caller
	kind     kind
	cell     string
	counters *counters
	rest     time.Duration

	ttl     time.Duration
	session string
}

// startHTTPWorkers returns the names of the locks that the workers use.
func (r *round) startHTTPWorkers(k kind, cell string, count int) (locks []string) {
	for range count {
		w := &httpWorker{caller: newCaller(r.wire, split(r.rng)), kind: k, cell: cell, counters: r.counters, rest: r.plan.rest}
		r.crew.Go(func() { w.run(r.crew.ctx, r.crew.stop) })
	}
	for _, name := range k.locks {
		locks = append(locks, cell+"/"+name)
	}
	return locks
}

// run works until stop ends, and then finishes its turn, unless ctx ends too.
func (w *httpWorker) run(ctx, stop context.Context) {
	for stop.Err() == nil {
		w.ttl = api.MinTTL + upTo(w.rng, time.Second)
		if !w.kind.owned && chance(w.rng, 70) {
			w.session = ""
			w.turn(ctx)
			continue
		}
		w.session = w.openSession(ctx, w.ttl)
		for w.turn(ctx); chance(w.rng, 75) && stop.Err() == nil && w.renewSession(ctx); {
			w.turn(ctx)
		}
		w.closeSession(ctx, w.session)
	}
}

func (w *httpWorker) renewSession(ctx context.Context) bool {
	return w.do(ctx, api.Call{RenewSession: &api.IDRequest{ID: w.session}}).Error == nil
}

func (w *httpWorker) newClaim() *api.AcquireRequest {
	r := w.kind.claimIn(w.rng, w.cell, w.session)
	if w.session == "" {
		r.TTLMs = new(w.ttl.Milliseconds())
	}
	if w.kind.owned {
		r.Owner = "worker"
	}
	return r
}

func (w *httpWorker) turn(ctx context.Context) {
	clock.Sleep(ctx, upTo(w.rng, w.rest))
	r, patience := w.newClaim(), patientWait
	if chance(w.rng, 3) {
		patience = upTo(w.rng, 30*time.Millisecond)
	}
	if chance(w.rng, 20) && !w.wire.format1.Load() { // it may find the claim unknown, waiting, holding or ended
		w.inBackground(api.Call{Claim: &api.IDRequest{ID: r.ID}}, upTo(w.rng, 20*time.Millisecond))
	}
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch answer := w.do(asking, api.Call{Acquire: r}); {
	case answer.Acquire != nil:
		w.hold(ctx, r, answer.Acquire.Token)
	case answer.Error.Code == api.CodeOutcomeUnknown:
		w.release(ctx, r.ID)
	default:
		w.look(ctx, r.Locks[0])
	}
}

func (w *httpWorker) hold(ctx context.Context, r *api.AcquireRequest, token uint64) {
	lock := r.Locks[0]
	validate := api.Call{Validate: &api.ValidateRequest{Lock: lock, Token: token}}
	renew := api.Call{Renew: &api.IDRequest{ID: r.ID}}
	dies := false
	work := func() {
		if w.kind.changes {
			w.change(ctx, r)
		}
		switch n := w.rng.IntN(200); {
		case n < 1:
			dies = true
		case n < 3: // a paused client: it wakes about when its lease ends, and goes on
			clock.Sleep(ctx, w.ttl-50*time.Millisecond+upTo(w.rng, 200*time.Millisecond))
			w.do(ctx, pick(w.rng, []api.Call{renew, validate, {Acquire: r}}))
		case n < 90 && w.kind.owned:
			w.nest(ctx, r)
		case n < 100:
			w.do(ctx, pick(w.rng, []api.Call{renew, renew, validate, validate, {Acquire: r}}))
		}
	}
	if r.Mode == api.Shared {
		work()
	} else {
		w.counters.increment(lock, token, work)
	}
	if dies {
		clock.Sleep(ctx, w.ttl)
		return
	}
	w.release(ctx, r.ID)
	if chance(w.rng, 10) {
		w.do(ctx, pick(w.rng, []api.Call{renew, validate, {Acquire: r}}))
	}
}

// nest makes a second claim while outer holds: a re-entry, a downgrade, an
// upgrade, or a wait for other locks that may close a cycle.
func (w *httpWorker) nest(ctx context.Context, outer *api.AcquireRequest) {
	inner := w.newClaim()
	if chance(w.rng, 50) {
		inner.Locks = slices.Clone(outer.Locks)
	}
	if w.acquire(ctx, inner) != nil {
		w.release(ctx, inner.ID)
	}
}

func (w *httpWorker) look(ctx context.Context, lock string) {
	view := w.do(ctx, api.Call{Lock: &api.LockRequest{Name: lock}}).Lock
	if view != nil && len(view.Holders) > 0 && chance(w.rng, 10) {
		w.do(ctx, api.Call{Revoke: &api.RevokeRequest{Lock: lock, Token: view.Holders[0].Token, ID: testcluster.NewID()}})
	}
}

// probe reads locks at every node, and does not wait for the answers. Workers
// leave a node that has gone quiet, which is where a stale read would be served.
func probe(stop context.Context, w *wire, rng *rand.Rand, locks []string) {
	for ; stop.Err() == nil; clock.Sleep(stop, 50*time.Millisecond) {
		w.sendCopy(request{node: pick(rng, w.nodes), calls: []api.Call{{Lock: &api.LockRequest{Name: pick(rng, locks)}}}}, 0)
	}
}
