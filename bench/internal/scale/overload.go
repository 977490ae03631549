package scale

import (
	"context"
	"errors"
	"log"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/bench/internal/system"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/load"
)

const (
	cycleBatch = 250
	// capacityInFlight batches keep the cluster busy, and are too few to be shed.
	capacityInFlight = 8
	// overloadInFlight bounds the batches that await an answer.
	overloadInFlight = 4000
)

// Overload is a run at twice the load that the cluster can take. Its rates are
// acquires a second. Every grant is released.
type Overload struct {
	Duration time.Duration `json:"duration_ns"`
	// Capacity is what callers get who wait for each answer.
	Capacity float64 `json:"capacity"`
	// Offered is what was then sent without waiting. Each acquire was either
	// Granted, or Shed with "overloaded"; any other answer fails the run.
	Offered float64 `json:"offered"`
	Granted float64 `json:"granted"`
	Shed    float64 `json:"shed"`
	// ShedReleases counts the releases that were refused.
	ShedReleases int64 `json:"shed_releases"`
	// P99 is the time that a batch of acquires took under overload.
	P99    time.Duration `json:"p99_ns"`
	Health Health        `json:"health"`
}

// traffic sends batches of acquires, and releases what they are granted.
type traffic struct {
	*cluster
	sent, granted, shed, shedReleases atomic.Int64
	latency                           load.Histogram
}

// RunOverload finds the capacity in a quarter of duration, then offers twice
// that for duration.
func RunOverload(ctx context.Context, lab *system.Lab, duration time.Duration) (Overload, error) {
	result := Overload{Duration: duration}
	c, err := start(ctx, lab)
	if err != nil {
		return result, err
	}
	defer c.close()
	steady := &traffic{cluster: c}
	_, took, err := steady.send(ctx, duration/4, capacityInFlight, 0)
	if err != nil {
		return result, err
	}
	result.Capacity = float64(steady.granted.Load()) / took.Seconds()
	log.Printf("overload: the capacity is %.0f cycles/s", result.Capacity)

	flood, first := &traffic{cluster: c}, steady.sent.Load()
	flood.sent.Store(first)
	result.Health, err = c.watch(ctx, func() error {
		interval := time.Duration(cycleBatch / (2 * result.Capacity) * float64(time.Second))
		sending, _, err := flood.send(ctx, duration, overloadInFlight, interval)
		result.Offered = float64(flood.sent.Load()-first) / sending.Seconds()
		result.Granted = float64(flood.granted.Load()) / sending.Seconds()
		result.Shed = float64(flood.shed.Load()) / sending.Seconds()
		return err
	})
	result.ShedReleases, result.P99 = flood.shedReleases.Load(), flood.latency.Latency().P99
	return result, err
}

// send starts a batch every interval for duration. It returns how long it
// spent sending, and how long until the last answer.
func (t *traffic) send(ctx context.Context, duration time.Duration, inFlight int, interval time.Duration) (sending, took time.Duration, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	began := time.Now()
	for due := began; time.Since(began) < duration && ctx.Err() == nil; {
		end := int(t.sent.Add(cycleBatch))
		group.Go(func() error { return t.cycle(ctx, end-cycleBatch, end) })
		if due = due.Add(interval); time.Until(due) > 0 {
			clock.Sleep(ctx, time.Until(due))
		}
	}
	sending = time.Since(began)
	err = group.Wait()
	return sending, time.Since(began), err
}

func (t *traffic) cycle(ctx context.Context, first, end int) error {
	began := time.Now()
	var releases []api.Call
	acquires := calls(first, end, func(n int) api.Call { return api.Call{Acquire: &api.AcquireRequest{Lock: lockName(n)}} })
	shed, err := t.sheddable(ctx, acquires, func(answer api.Answer) {
		releases = append(releases, api.Call{Release: &api.IDRequest{ID: answer.Acquire.ID}})
	})
	t.latency.Add(time.Since(began))
	t.shed.Add(shed)
	t.granted.Add(int64(len(releases)))
	if err != nil || len(releases) == 0 {
		return err
	}
	shed, err = t.sheddable(ctx, releases, func(api.Answer) {})
	t.shedReleases.Add(shed)
	return err
}

// sheddable sends a batch, and counts the calls that were shed, one by one or
// with the whole batch.
func (t *traffic) sheddable(ctx context.Context, batch []api.Call, succeeded func(api.Answer)) (shed int64, err error) {
	err = t.node.Batch(ctx, batch, func(answer api.Answer) error {
		switch {
		case answer.Error == nil:
			succeeded(answer)
		case answer.Error.Code == api.CodeOverloaded:
			shed++
		default:
			return answer.Error
		}
		return nil
	})
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeOverloaded {
		return int64(len(batch)), nil
	}
	return shed, err
}
