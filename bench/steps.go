package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/picketlock/picket/bench/internal/clients"
	"github.com/picketlock/picket/bench/internal/compare"
	"github.com/picketlock/picket/bench/internal/flood"
	"github.com/picketlock/picket/bench/internal/report"
	"github.com/picketlock/picket/bench/internal/scale"
	"github.com/picketlock/picket/bench/internal/system"
)

// runner runs one step, in a lab of its own.
type runner struct {
	options
	machine report.Machine
	lab     *system.Lab
}

func (r runner) run(ctx context.Context, step string) error {
	log.Printf("step %s", step)
	switch step {
	case "compare":
		return save(r, step, func() (compare.Result, error) { return r.compareAll(ctx) })
	case "delay":
		return save(r, step, func() (compare.Delayed, error) { return r.compareDelayed(ctx) })
	case "failover":
		return save(r, step, func() ([]compare.Failover, error) { return r.failovers(ctx) })
	case "clients":
		return save(r, step, func() ([]clients.Result, error) { return r.compareClients(ctx) })
	case "locks":
		return save(r, step, func() ([]scale.Size, error) { return r.lockSizes(ctx) })
	case "sessions":
		return save(r, step, func() ([]scale.Size, error) { return r.twoSizes(ctx, scale.Sessions, r.sessions) })
	case "waiters":
		return save(r, step, func() ([]scale.Size, error) { return r.twoSizes(ctx, scale.Waiters, r.waiters) })
	case "overload":
		return save(r, step, func() (scale.Overload, error) { return scale.RunOverload(ctx, r.lab, r.overload) })
	case "floods":
		return save(r, step, func() ([]flood.Result, error) { return flood.Run(ctx, r.lab, r.flood) })
	default:
		return save(r, step, func() (scale.Soak, error) { return scale.RunSoak(ctx, r.lab, r.soak) })
	}
}

func save[T any](r runner, step string, measure func() (T, error)) error {
	result, err := measure()
	if err != nil {
		return err
	}
	return report.Save(r.out, step, r.machine, result)
}

// start returns once the system is in service.
func (r runner) start(ctx context.Context, name string) (system.System, error) {
	s, err := system.Starters()[name](ctx, r.lab)
	if errors.As(err, new(*system.MissingError)) {
		return nil, fmt.Errorf("%w, or leave %s out of --systems", err, name)
	}
	if err == nil {
		_, err = s.Leader(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return s, nil
}

func (r runner) startAll(ctx context.Context, names []string) (systems []system.System, err error) {
	for _, name := range names {
		s, err := r.start(ctx, name)
		if err != nil {
			return nil, err
		}
		systems = append(systems, s)
	}
	return systems, nil
}

func (r runner) compareAll(ctx context.Context) (compare.Result, error) {
	systems, err := r.startAll(ctx, r.systems)
	if err != nil {
		return compare.Result{}, err
	}
	if r.baseline != "" {
		baseline, err := system.NewBaseline(r.lab, r.baseline)
		if err == nil {
			_, err = baseline.Leader(ctx)
		}
		if err != nil {
			return compare.Result{}, fmt.Errorf("start --baseline: %w", err)
		}
		systems = append(systems, baseline)
	}
	return compare.Run(ctx, systems, r.compare)
}

// compareDelayed is a step of its own, so that its servers and relays take no
// processor time from the comparison without a delay.
func (r runner) compareDelayed(ctx context.Context) (compare.Delayed, error) {
	r.lab.Delay = r.delay
	trip, err := r.lab.RoundTrip()
	if err != nil {
		return compare.Delayed{}, fmt.Errorf("time the relay: %w", err)
	}
	log.Printf("a round trip through the relay: p50 %v, p99 %v", trip.P50, trip.P99)
	systems, err := r.startAll(ctx, r.delayedSystems())
	if err != nil {
		return compare.Delayed{}, err
	}
	plan := r.compare
	plan.Rounds = r.delayRounds
	result, err := compare.Run(ctx, systems, plan)
	return compare.Delayed{Delay: r.delay, RoundTripP50: trip.P50, RoundTripP99: trip.P99, Result: result}, err
}

func (r runner) failovers(ctx context.Context) (results []compare.Failover, err error) {
	for _, series := range []struct {
		system   string
		atLeader bool
		trials   int
	}{
		{"picket", false, r.trials}, {"picket", true, r.trials}, {"picket-redis", false, r.trials}, {"etcd", false, r.trials},
		{"zookeeper", false, (r.trials + 2) / 3}, // it takes ten seconds to miss a paused leader
	} {
		if !slices.Contains(r.systems, series.system) {
			continue
		}
		s, err := r.start(ctx, series.system)
		if err != nil {
			return nil, err
		}
		result, err := compare.MeasureFailover(ctx, s, series.atLeader, series.trials)
		if err != nil {
			return nil, err
		}
		s.Servers().Kill()
		results = append(results, result)
	}
	return results, nil
}

type sizeRun func(context.Context, *system.Lab, int, scale.Plan) (scale.Size, error)

// twoSizes runs at a tenth of count, then at count.
func (r runner) twoSizes(ctx context.Context, run sizeRun, count int) (sizes []scale.Size, err error) {
	for _, count := range []int{count / 10, count} {
		size, err := run(ctx, r.lab, count, r.scale)
		if err != nil {
			return nil, fmt.Errorf("%d %s: %w", count, size.Kind, err)
		}
		sizes = append(sizes, size)
	}
	return sizes, nil
}

// lockSizes is twoSizes for locks, followed by the baseline at full size.
func (r runner) lockSizes(ctx context.Context) ([]scale.Size, error) {
	sizes, err := r.twoSizes(ctx, scale.Locks, r.locks)
	if err != nil || r.baseline == "" {
		return sizes, err
	}
	baseline, err := system.NewBaseline(r.lab, r.baseline)
	if err != nil {
		return nil, fmt.Errorf("start --baseline: %w", err)
	}
	size, err := scale.LocksOn(ctx, baseline, r.locks, r.scale)
	return append(sizes, size), err
}
