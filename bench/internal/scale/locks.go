package scale

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/bench/internal/compare"
	"github.com/picketlock/picket/bench/internal/system"
)

const (
	// Together they stay under the length of queue at which a leader sheds.
	fillBatch    = 250
	fillInFlight = 4
)

// Restart times a full cluster's return from SIGKILL.
type Restart struct {
	// Follower is from the start of one node until it is ready.
	Follower time.Duration `json:"follower_ns"`
	// Cluster is from the start of all three until the first grant.
	Cluster time.Duration `json:"cluster_ns"`
}

// Locks holds count locks, each with a lease of its own and a name of 16 bytes.
// Then it kills and restarts the nodes, and counts the locks again.
func Locks(ctx context.Context, lab *system.Lab, count int, plan Plan) (Size, error) {
	picket, err := system.NewPicket(lab)
	if err != nil {
		return Size{}, err
	}
	return LocksOn(ctx, picket, count, plan)
}

// LocksOn is Locks on a new cluster that the caller has started.
func LocksOn(ctx context.Context, picket *system.Picket, count int, plan Plan) (Size, error) {
	size := Size{Kind: "locks", Count: count, Operation: "acquire", Baseline: picket.Traits().Name == system.NamePicketBaseline}
	c, err := attach(ctx, picket)
	if err != nil {
		return size, err
	}
	defer c.close()
	acquire := func(n int) api.Call {
		return api.Call{Acquire: &api.AcquireRequest{Lock: lockName(n), ID: c.id('l', n), TTLMs: milliseconds(time.Hour)}}
	}
	size.Health, err = c.watch(ctx, func() error {
		if err := size.time(c, count, func() error { return c.fill(ctx, count, acquire) }); err != nil {
			return err
		}
		return size.inspect(ctx, c, plan)
	})
	if err != nil {
		return size, err
	}
	if size.Restart, err = c.restart(ctx); err != nil {
		return size, fmt.Errorf("restart: %w", err)
	}
	held, err := c.countHeld(ctx)
	size.Lost = count - held
	return size, err
}

const lockPrefix = "order/"

// lockName scatters the names, since an ordered index fills more cheaply in
// order. The odd factor keeps them distinct.
func lockName(n int) string { return fmt.Sprintf("%s%010d", lockPrefix, uint32(n)*2654435761) }

// fill makes count calls, all of which must succeed.
func (c *cluster) fill(ctx context.Context, count int, call func(n int) api.Call) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fillInFlight)
	for first := 0; first < count; first += fillBatch {
		group.Go(func() error { return c.node.All(ctx, calls(first, min(first+fillBatch, count), call)...) })
	}
	return group.Wait()
}

// countHeld pages through the locks that lockName names.
func (c *cluster) countHeld(ctx context.Context) (held int, err error) {
	request := api.LocksRequest{Prefix: lockPrefix, Limit: new(int64(api.MaxPageSize))}
	for more := true; more && err == nil; more = request.After != "" {
		err = c.node.Batch(ctx, []api.Call{{Locks: &request}}, func(answer api.Answer) error {
			if answer.Error != nil {
				return answer.Error
			}
			for _, lock := range answer.Locks.Locks {
				held += lock.HolderCount
			}
			request.After = answer.Locks.Next
			return nil
		})
	}
	return held, err
}

func (c *cluster) restart(ctx context.Context) (*Restart, error) {
	var times Restart
	follower := c.Servers().Without(c.leader)[0]
	follower.Kill()
	began := time.Now()
	if err := follower.Start(); err != nil {
		return nil, err
	}
	if _, err := c.Leader(ctx); err != nil {
		return nil, err
	}
	times.Follower = time.Since(began)

	c.close()
	began = time.Now()
	if err := c.Servers().Start(); err != nil {
		return nil, err
	}
	client, err := c.Connect(ctx, c.Servers())
	if err != nil {
		return nil, err
	}
	defer client.Close()
	granted, err := compare.FirstGrant(ctx, client)
	if err != nil {
		return nil, err
	}
	times.Cluster = granted.Sub(began)
	return &times, c.findLeader(ctx)
}
