package faults

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// floodPrefix is all that the flooding key may lock.
const floodPrefix = "flood/"

// flood sends full batches to every node at once, under a key of its own. They are
// not recorded: what counts is that the promises to other callers hold meanwhile.
// Each batch also asks for a lock that the key may not have. If that were granted,
// the model would find an event of a claim that nobody made.
func (r *round) flood() {
	r.faultMissed = true // floodsServed counts it instead, once a node has taken a batch
	served := sync.OnceFunc(func() { r.floodsServed.Add(1) })
	for _, n := range r.cluster.Nodes {
		flooder := n.WithKey(r.floodKey)
		for range r.plan.floodBatches {
			r.wire.copies.Go(func() {
				ctx, cancel := context.WithTimeout(r.crew.ctx, 2*attemptTimeout)
				defer cancel()
				if status, _, _ := flooder.Raw(ctx, http.MethodPost, "/v1/batch", floodBatch()); status == http.StatusOK {
					served()
				}
			})
		}
	}
}

func floodBatch() []byte {
	calls := []api.Call{{Acquire: claimOn("forbidden/a", api.MinTTL, 0)}}
	for len(calls)+3 <= api.MaxBatchCalls {
		lock := fmt.Sprint(floodPrefix, len(calls)%50)
		calls = append(calls,
			api.Call{Acquire: claimOn(lock, api.MinTTL, 100*time.Millisecond)},
			api.Call{Release: &api.IDRequest{ID: testcluster.NewID()}},
			api.Call{Validate: &api.ValidateRequest{Lock: lock, Token: 1}})
	}
	return []byte(compact(api.Batch{Calls: calls}))
}
