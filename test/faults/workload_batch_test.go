package faults

import (
	"context"
	"fmt"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/clock"
)

// batchWorker tries many locks in one request, uses those that it gets in a second,
// and releases them in a third. It gives the most checked calls for the least CPU.
// It repeats nothing, so a failed request leaves claims to expire.
type batchWorker struct {
	*caller
	round *round
}

// startBatchWorkers starts workers that compete for the same locks.
func (r *round) startBatchWorkers() {
	for range workersPerCell {
		r.crew.repeat((&batchWorker{newCaller(r.wire, split(r.rng)), r}).turn)
	}
}

func (w *batchWorker) turn(ctx context.Context) {
	// Each lock is a cell of its own, and there are many, to keep each search short.
	const locksPerCall = 8

	plan := w.round.plan
	clock.Sleep(ctx, upTo(w.rng, plan.rest))
	var acquires, uses, releases []api.Call
	for range plan.batchSize {
		lock := fmt.Sprintf("batch/mutex#%d/a", w.rng.IntN(locksPerCall*plan.batchSize))
		acquires = append(acquires, api.Call{Acquire: claimOn(lock, time.Second, 0)})
	}
	for i, answer := range w.post(ctx, acquires) {
		if answer == nil || answer.Acquire == nil {
			continue
		}
		claim := acquires[i].Acquire
		id := &api.IDRequest{ID: claim.ID}
		uses = append(uses, api.Call{Renew: id}, api.Call{Validate: &api.ValidateRequest{Lock: claim.Lock, Token: answer.Acquire.Token}})
		// This validation races with the release, and may get either answer.
		releases = append(releases, api.Call{Release: id}, uses[len(uses)-1])
	}
	w.post(ctx, uses)
	w.post(ctx, releases)
}

// post sends calls once, and returns their answers in order, with nil for none.
func (w *batchWorker) post(ctx context.Context, calls []api.Call) []*api.Answer {
	if len(calls) == 0 {
		return nil
	}
	attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	answers := make([]*api.Answer, len(calls))
	err := w.wire.send(attempt, w.rng, request{w.node, calls, true}, func(a *api.Answer) { answers[a.Index] = a })
	if err != nil || answers[0] == nil || !definite(answers[0]) {
		w.node = pick(w.rng, w.wire.nodes)
		clock.Sleep(ctx, retryPause)
	}
	return answers
}
