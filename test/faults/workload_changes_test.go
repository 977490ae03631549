package faults

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// newChange returns an unnumbered change of a claim's TTL, its value, or both.
func newChange(rng *rand.Rand, r *api.AcquireRequest) *api.RenewRequest {
	change := &api.RenewRequest{ID: r.ID}
	if r.Session == "" && chance(rng, 60) {
		change.TTLMs = new((api.MinTTL + upTo(rng, time.Second)).Milliseconds())
	}
	if change.TTLMs == nil || chance(rng, 40) {
		change.Value = new(testcluster.NewID())
	}
	return change
}

// change gives a holder a few changes, and reads each back. Most are numbered,
// and some of those are sent again after a newer one. Others are left for the node
// to number, and race with a second change.
func (w *httpWorker) change(ctx context.Context, r *api.AcquireRequest) {
	var last uint64
	var numbered []api.Call
	for range 1 + w.rng.IntN(3) {
		call := api.Call{Change: newChange(w.rng, r)}
		if chance(w.rng, 60) {
			call.Change.Seq = new(last + 1)
			numbered = append(numbered, call)
		}
		if chance(w.rng, 30) {
			w.inBackground(api.Call{Change: newChange(w.rng, r)}, 0)
		}
		if reply := w.do(ctx, call).Renew; reply != nil {
			last = reply.Seq
		}
		if len(numbered) > 0 && chance(w.rng, 50) {
			w.do(ctx, pick(w.rng, numbered))
		}
		w.do(ctx, pick(w.rng, []api.Call{
			{Lock: &api.LockRequest{Name: r.Locks[0]}}, {Claim: &api.IDRequest{ID: r.ID}}, {Renew: &api.IDRequest{ID: r.ID}},
		}))
	}
}

// change has the Go client change a lock that it holds. Now and then another
// caller changes the value at the same time, and takes one of the client's numbers.
func (w *clientWorker) change(ctx context.Context, r *api.AcquireRequest, lock *client.Lock) {
	for range 1 + w.rng.IntN(2) {
		if chance(w.rng, 25) {
			rival := &api.RenewRequest{ID: lock.ID(), Value: new(testcluster.NewID())}
			newCaller(w.round.wire, w.rng).inBackground(api.Call{Change: rival}, 0)
		}
		change := newChange(w.rng, r)
		if change.TTLMs != nil {
			w.expect(lock.Extend(ctx, millis(*change.TTLMs)))
		}
		if change.Value != nil {
			w.expect(lock.SetValue(ctx, *change.Value))
		}
	}
}

// inBackground sends a call once, to any node. Only the history hears the answer.
func (c *caller) inBackground(call api.Call, delay time.Duration) {
	c.wire.sendCopy(request{node: pick(c.rng, c.wire.nodes), calls: []api.Call{call}}, delay)
}
