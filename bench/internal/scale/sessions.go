package scale

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/bench/internal/system"
	"github.com/picketlock/picket/internal/clock"
)

const (
	renewalBatch = 100
	// burstRounds of renewals are sent at full speed, to time one.
	burstRounds = 5
)

// Sessions keeps count sessions, each holding one lock and renewing every third
// of its TTL, for a whole TTL or more.
func Sessions(ctx context.Context, lab *system.Lab, count int, plan Plan) (Size, error) {
	size := Size{Kind: "sessions", Count: count, Operation: "renewal"}
	c, err := start(ctx, lab)
	if err != nil {
		return size, err
	}
	defer c.close()
	size.Health, err = c.watch(ctx, func() error {
		if err := c.openSessions(ctx, count, plan.SessionTTL); err != nil {
			return err
		}
		// At their usual pace, renewals would cost less than the idle cluster.
		burst := count * burstRounds
		err := size.time(c, burst, func() error {
			return c.fill(ctx, burst, func(n int) api.Call { return c.renewSession(n % count) })
		})
		if err != nil {
			return err
		}
		var inspected atomic.Bool
		var group errgroup.Group
		group.Go(func() error {
			defer inspected.Store(true)
			return size.inspect(ctx, c, plan)
		})
		group.Go(func() (err error) {
			for round := 0; err == nil && (round < 3 || !inspected.Load()); round++ {
				err = c.renewSessions(ctx, count, plan.SessionTTL/3)
			}
			return err
		})
		if err := group.Wait(); err != nil {
			return err
		}
		held, err := c.countHeld(ctx)
		size.Lost = count - held
		return err
	})
	return size, err
}

func (c *cluster) openSessions(ctx context.Context, count int, ttl time.Duration) error {
	err := c.fill(ctx, count, func(n int) api.Call {
		return api.Call{OpenSession: &api.SessionRequest{ID: c.id('s', n), TTLMs: milliseconds(ttl)}}
	})
	if err != nil {
		return err
	}
	return c.fill(ctx, count, func(n int) api.Call {
		return api.Call{Acquire: &api.AcquireRequest{Lock: lockName(n), ID: c.id('l', n), Session: c.id('s', n)}}
	})
}

func (c *cluster) renewSession(n int) api.Call {
	return api.Call{RenewSession: &api.IDRequest{ID: c.id('s', n)}}
}

// renewSessions renews each session once, evenly over period and with no retry.
func (c *cluster) renewSessions(ctx context.Context, count int, period time.Duration) error {
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for first := 0; first < count; first += renewalBatch {
		end := min(first+renewalBatch, count)
		group.Go(func() error { return c.node.All(ctx, calls(first, end, c.renewSession)...) })
		clock.Sleep(ctx, time.Until(began.Add(period*time.Duration(end)/time.Duration(count))))
	}
	return group.Wait()
}
