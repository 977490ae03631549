package scale

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/bench/internal/wire"
	"github.com/picketlock/picket/internal/clock"
)

const (
	canaries      = 10
	canaryTTL     = 5 * time.Second
	canaryRenewal = 250 * time.Millisecond
)

// Health is how the cluster treated ten bystanders during a run. Each holds a
// lease of 5 s, and renews it four times a second without retries.
type Health struct {
	// Elections is the rise in the leader's term.
	Elections uint64 `json:"elections"`
	Renewals  int    `json:"renewals"`
	// Failed counts the renewals that did not succeed, for whatever reason.
	Failed int `json:"failed"`
	// Slowest is the longest that a renewal took.
	Slowest time.Duration `json:"slowest_ns"`
	// Snapshots is how many the first leader wrote.
	Snapshots int `json:"snapshots"`
}

// watch runs work beside the bystanders.
func (c *cluster) watch(ctx context.Context, work func() error) (health Health, err error) {
	node := wire.Dial(c.leader.Addr)
	defer node.Close()
	before, err := node.Status(ctx)
	if err != nil {
		return health, err
	}
	err = node.All(ctx, calls(0, canaries, func(n int) api.Call {
		return api.Call{Acquire: &api.AcquireRequest{Lock: fmt.Sprint("canary/", n), ID: c.id('c', n), TTLMs: milliseconds(canaryTTL)}}
	})...)
	if err != nil {
		return health, err
	}

	working, stop := context.WithCancel(ctx)
	worked := make(chan error)
	go func() {
		err := work()
		stop()
		worked <- err
	}()
	renewals := calls(0, canaries, func(n int) api.Call { return api.Call{Renew: &api.IDRequest{ID: c.id('c', n)}} })
	var snapshot uint64
	for running := true; running; {
		running = clock.Sleep(working, canaryRenewal)
		health.renew(ctx, node, renewals)
		if index, _ := snapshotIndex(c.leader); index > snapshot { // a failed look is made up for by the next
			snapshot = index
			health.Snapshots++
		}
	}
	if err := <-worked; err != nil {
		return health, errors.Join(err, c.Servers().Check())
	}
	after, err := node.Status(ctx)
	health.Elections = after.Term - before.Term
	return health, err
}

func (h *Health) renew(ctx context.Context, node *wire.Node, renewals []api.Call) {
	ctx, cancel := context.WithTimeout(ctx, canaryTTL)
	defer cancel()
	began, renewed := time.Now(), 0
	// Whatever error leaves a renewal unanswered, it counts as failed.
	_ = node.Batch(ctx, renewals, func(answer api.Answer) error {
		if answer.Renew != nil {
			renewed++
		}
		return nil
	})
	h.Renewals += len(renewals)
	h.Failed += len(renewals) - renewed
	h.Slowest = max(h.Slowest, time.Since(began))
}
