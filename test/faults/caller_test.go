package faults

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const (
	attemptTimeout = 1500 * time.Millisecond
	retryPause     = 40 * time.Millisecond
)

// caller speaks plain HTTP over the wire, for one goroutine. It stays with a
// node until that fails it.
type caller struct {
	wire *wire
	rng  *rand.Rand
	node *testcluster.Node
}

func newCaller(w *wire, rng *rand.Rand) *caller { return &caller{w, rng, pick(rng, w.nodes)} }

// split returns a generator for another goroutine.
func split(rng *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(rng.Uint64(), rng.Uint64())) }

// do sends a call again and again until it has a definite answer. If ctx ends
// first, the answer is outcome_unknown.
func (c *caller) do(ctx context.Context, call api.Call) *api.Answer {
	for ctx.Err() == nil {
		var answer *api.Answer
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := c.wire.send(attempt, c.rng, request{node: c.node, calls: []api.Call{call}}, func(a *api.Answer) { answer = a })
		cancel()
		if err == nil && definite(answer) {
			return answer
		}
		c.node = pick(c.rng, c.wire.nodes)
		clock.Sleep(ctx, retryPause)
	}
	return &api.Answer{Error: &api.Error{Code: api.CodeOutcomeUnknown}}
}

// identified gives a claim a new id, and the same as its label.
func identified(request api.AcquireRequest) *api.AcquireRequest {
	request.ID = testcluster.NewID()
	request.Label = request.ID
	return &request
}

func (c *caller) acquire(ctx context.Context, request *api.AcquireRequest) *api.Grant {
	return c.do(ctx, api.Call{Acquire: request}).Acquire
}

func (c *caller) release(ctx context.Context, id string) {
	c.do(ctx, api.Call{Release: &api.IDRequest{ID: id}})
}

func (c *caller) openSession(ctx context.Context, ttl time.Duration) string {
	id := testcluster.NewID()
	c.do(ctx, api.Call{OpenSession: &api.SessionRequest{ID: id, TTLMs: new(ttl.Milliseconds())}})
	return id
}

func (c *caller) closeSession(ctx context.Context, id string) {
	c.do(ctx, api.Call{CloseSession: &api.IDRequest{ID: id}})
}
