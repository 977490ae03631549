// Package compare runs the same workloads and the same faults on each system.
package compare

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/picketlock/picket/bench/internal/proc"
	"github.com/picketlock/picket/bench/internal/system"
	"github.com/picketlock/picket/internal/load"
)

// Workload is a number of callers spread over a number of locks.
type Workload struct {
	Callers int `json:"callers"`
	Locks   int `json:"locks"`
}

// Workloads lists those of the comparison.
func Workloads() []Workload { return []Workload{{512, 512}, {64, 64}, {64, 1}, {1, 1}} }

func (w Workload) String() string {
	switch {
	case w.Callers == 1:
		return "one caller"
	case w.Locks == 1:
		return fmt.Sprintf("%d callers, one lock", w.Callers)
	default:
		return fmt.Sprintf("%d callers, own locks", w.Callers)
	}
}

// Plan says how long the comparison runs.
type Plan struct {
	Rounds int `json:"rounds"`
	// Prime is how long ZooKeeper works before the first round, which gives the
	// Java compiler its time. The others need no more than Warmup.
	Prime time.Duration `json:"prime_ns"`
	// Warmup and Duration are those of each run.
	Warmup   time.Duration `json:"warmup_ns"`
	Duration time.Duration `json:"duration_ns"`
}

// Sample is one run of one workload on one system.
type Sample struct {
	System   string   `json:"system"`
	Workload Workload `json:"workload"`
	// Rate is in acquire-and-release cycles a second.
	Rate float64 `json:"rate"`
	// P50 and P99 time the acquire.
	P50 time.Duration `json:"p50_ns"`
	P99 time.Duration `json:"p99_ns"`
	// Starved counts the callers that finished no cycle.
	Starved int `json:"starved"`
	// ServerCPU, of all servers together, and ClientCPU are for one cycle.
	ServerCPU time.Duration `json:"server_cpu_ns"`
	ClientCPU time.Duration `json:"client_cpu_ns"`
	// Commits is log entries a cycle, for Picket alone.
	Commits float64 `json:"commits,omitzero"`
}

// Result is a whole comparison.
type Result struct {
	Plan    Plan            `json:"plan"`
	Systems []system.Traits `json:"systems"`
	Samples []Sample        `json:"samples"`
	// Repeated has the error of each run that failed, and was made again.
	Repeated []string `json:"repeated"`
}

// Delayed is a comparison with a delay on every link between two nodes.
type Delayed struct {
	// Delay is what the relay was told to add in each direction.
	Delay time.Duration `json:"delay_ns"`
	// RoundTripP50 and RoundTripP99 were measured through it, before any system started.
	RoundTripP50 time.Duration `json:"round_trip_p50_ns"`
	RoundTripP99 time.Duration `json:"round_trip_p99_ns"`
	Result
}

// Run gives each system one run of a workload before any has its next, and
// starts each round with another system, so that drift falls on all alike.
func Run(ctx context.Context, systems []system.System, plan Plan) (Result, error) {
	result := Result{Plan: plan}
	for _, s := range systems {
		if s.Traits().Name == system.NameZooKeeper {
			if err := result.prime(ctx, s); err != nil {
				return result, err
			}
		}
		result.Systems = append(result.Systems, s.Traits())
	}
	for round := range plan.Rounds {
		for _, w := range Workloads() {
			for i := range systems {
				sample, err := result.measure(ctx, systems[(i+round)%len(systems)], w)
				if err != nil {
					return result, err
				}
				log.Printf("round %d of %d  %-22s  %-20s  %6.0f cycles/s  CPU a cycle: servers %v, client %v",
					round+1, plan.Rounds, w, sample.System, sample.Rate,
					sample.ServerCPU.Round(time.Microsecond), sample.ClientCPU.Round(time.Microsecond))
				result.Samples = append(result.Samples, sample)
			}
		}
	}
	return result, nil
}

// prime runs every workload, since each has paths of its own to compile.
func (r *Result) prime(ctx context.Context, s system.System) error {
	log.Printf("warming up %s for %v", s.Traits().Name, r.Plan.Prime)
	for began := time.Now(); time.Since(began) < r.Plan.Prime; {
		for _, w := range Workloads() {
			if _, err := r.measure(ctx, s, w); err != nil {
				return err
			}
		}
	}
	return nil
}

// measure gives a run that fails a second try, since one timeout should not cost
// the whole comparison. A breach of mutual exclusion gets none.
func (r *Result) measure(ctx context.Context, s system.System, w Workload) (Sample, error) {
	sample, err := Measure(ctx, s, w, r.Plan.Warmup, r.Plan.Duration)
	if err == nil || ctx.Err() != nil || errors.Is(err, load.ErrNotExclusive) {
		return sample, err
	}
	log.Printf("trying again: %v", err)
	r.Repeated = append(r.Repeated, err.Error())
	return Measure(ctx, s, w, r.Plan.Warmup, r.Plan.Duration)
}

// prepared returns an Opener of locks that are ready for a measurement.
func prepared(open load.Opener) load.Opener {
	return func(ctx context.Context, name string) (load.Mutex, error) {
		mutex, err := open(ctx, name)
		if p, ok := mutex.(system.Preparer); ok && err == nil {
			err = p.Prepare()
		}
		return mutex, err
	}
}

// Measure runs one workload through a new client of the system's leader.
func Measure(ctx context.Context, s system.System, w Workload, warmup, duration time.Duration) (_ Sample, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s, %v: %w", s.Traits().Name, w, err)
		}
	}()
	leader, err := s.Leader(ctx)
	if err != nil {
		return Sample{}, err
	}
	client, err := s.Connect(ctx, leader)
	if err != nil {
		return Sample{}, err
	}
	defer client.Close()
	var before, after usage
	run, err := load.Run(ctx, load.Workload{
		Callers: w.Callers, Locks: w.Locks, Prefix: "bench-", Warmup: warmup, Duration: duration,
		Observe: func(p load.Progress) {
			if p.Elapsed == 0 {
				before = readUsage(ctx, s)
			} else if p.Elapsed >= duration {
				after = readUsage(ctx, s)
			}
		},
	}, prepared(client.Open))
	if err := errors.Join(ctx.Err(), err, before.err, after.err); err != nil {
		return Sample{}, err
	}
	cycles := max(run.Cycles, 1)
	return Sample{
		System: s.Traits().Name, Workload: w, Rate: run.Rate(),
		P50: run.Acquire.P50, P99: run.Acquire.P99, Starved: run.Starved,
		ServerCPU: (after.servers - before.servers) / time.Duration(cycles),
		ClientCPU: (after.client - before.client) / time.Duration(cycles),
		Commits:   float64(after.commits-before.commits) / float64(cycles),
	}, nil
}

// committer is a system that counts its log entries.
type committer interface {
	Commits(context.Context) (uint64, error)
}

// usage is what a system has used since it started.
type usage struct {
	servers, client time.Duration
	commits         uint64
	err             error
}

func readUsage(ctx context.Context, s system.System) (u usage) {
	var errs [3]error
	u.servers, errs[0] = s.Servers().CPU()
	u.client, errs[1] = proc.OwnCPU()
	if picket, ok := s.(committer); ok {
		u.commits, errs[2] = picket.Commits(ctx)
	}
	u.err = errors.Join(errs[:]...)
	return u
}
