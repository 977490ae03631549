// Package load drives acquire-and-release cycles through a lock service, times
// them, and checks that the locks exclude. It knows no service: picket bench
// and the comparison in bench/ both supply a Mutex.
package load

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/internal/clock"
)

// drainTimeout is how long the cycles in flight at a run's end may stand still.
const drainTimeout = 30 * time.Second

// ErrStuck means that the cycles in flight at the run's end made no progress.
var ErrStuck = errors.New("the service stopped answering")

// Mutex is one caller's handle on one lock. Only that caller uses it.
type Mutex interface {
	// Lock waits for the lock. The token is zero if the service has none.
	Lock(ctx context.Context) (token uint64, err error)
	Unlock(ctx context.Context) error
}

// Opener makes a handle on the named lock. Two handles must exclude each other.
type Opener func(ctx context.Context, name string) (Mutex, error)

// Workload is a closed loop: each caller acquires, releases, and starts again.
type Workload struct {
	Callers int
	// Locks is how many locks the callers are spread over, from 1 to Callers.
	Locks int
	// Prefix starts every lock's name. A random part follows it, so that two
	// runs never meet.
	Prefix string
	// Hold is how long a caller keeps its lock.
	Hold time.Duration
	// Warmup runs before Duration, and is not measured.
	Warmup   time.Duration
	Duration time.Duration
	// Observe, if set, is called as the measured time begins, after each second
	// of it, and as it ends.
	Observe func(Progress)
}

// LongestName is as long as any lock's name in a run.
func (w Workload) LongestName() string { return w.name(newRunID(), w.Locks-1) }

func (w Workload) name(runID string, lock int) string {
	return fmt.Sprintf("%s%s-%d", w.Prefix, runID, lock)
}

func newRunID() string { return rand.Text()[:8] }

// Progress is the state of a run, counted from the end of its warm-up.
type Progress struct {
	Elapsed time.Duration
	Cycles  uint64
}

// Result describes the cycles that ended within the measured time.
type Result struct {
	Progress
	// Acquire times the acquire alone, and Cycle the hold and the release too.
	Acquire, Cycle Latency
	// Starved counts the callers that finished no cycle.
	Starved int
}

// Since is the progress made after an earlier moment.
func (p Progress) Since(earlier Progress) Progress {
	return Progress{Elapsed: p.Elapsed - earlier.Elapsed, Cycles: p.Cycles - earlier.Cycles}
}

// Rate is in cycles a second.
func (p Progress) Rate() float64 {
	if p.Elapsed <= 0 {
		return 0
	}
	return float64(p.Cycles) / p.Elapsed.Seconds()
}

type run struct {
	Workload
	measuring, stopping atomic.Bool
	acquire, cycle      Histogram
	served              atomic.Int64
}

// Run applies the workload. Any failed call fails the run, as does a breach of
// mutual exclusion (ErrNotExclusive). If ctx ends first, the result covers the
// time until then.
//
// Callers with a lock each would never meet, so a rival holds the first lock
// through the first half of the warm-up, and its callers must wait.
func Run(ctx context.Context, w Workload, open Opener) (Result, error) {
	guards := make([]guard, w.Locks)
	runID := newRunID()
	for i := range guards {
		guards[i].name = w.name(runID, i)
	}
	callers := make([]caller, w.Callers+1)
	for i := range callers {
		g := &guards[i%w.Callers%w.Locks]
		mutex, err := open(ctx, g.name)
		if err != nil {
			return Result{}, fmt.Errorf("open %s: %w", g.name, err)
		}
		callers[i] = caller{mutex, g}
	}
	rival := callers[w.Callers]
	if err := rival.enter(ctx); err != nil {
		return Result{}, err
	}
	return (&run{Workload: w}).drive(ctx, callers[:w.Callers], rival)
}

func (r *run) drive(ctx context.Context, callers []caller, rival caller) (Result, error) {
	// Calls outlive ctx, so that an interrupted run leaves no lock held.
	calls, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	group, calls := errgroup.WithContext(calls)
	timing, stopTiming := context.WithCancel(ctx)
	defer stopTiming()
	defer context.AfterFunc(calls, stopTiming)()

	stopped := make(chan struct{}, len(callers))
	for _, c := range callers {
		group.Go(func() error {
			defer func() { stopped <- struct{}{} }()
			return r.loop(calls, c)
		})
	}
	group.Go(func() error {
		clock.Sleep(timing, r.Warmup/2)
		return rival.leave(calls)
	})
	var result Result
	if clock.Sleep(timing, r.Warmup) {
		result.Progress = r.measure(timing)
	}
	r.stopping.Store(true)
	drain := time.AfterFunc(drainTimeout+r.Hold, abort)
	for range callers {
		// A long queue on one lock may take minutes to empty.
		if <-stopped; calls.Err() == nil {
			drain.Reset(drainTimeout + r.Hold)
		}
	}
	err := group.Wait()
	if !drain.Stop() {
		return Result{}, ErrStuck
	}
	if err != nil {
		return Result{}, err
	}
	result.Acquire, result.Cycle = r.acquire.Latency(), r.cycle.Latency()
	result.Starved = len(callers) - int(r.served.Load())
	return result, nil
}

func (r *run) measure(ctx context.Context) Progress {
	start := time.Now()
	r.measuring.Store(true)
	defer r.measuring.Store(false)
	var p Progress
	for running := true; ; {
		if r.Observe != nil {
			r.Observe(p)
		}
		if !running || p.Elapsed >= r.Duration {
			return p
		}
		next := min(p.Elapsed.Truncate(time.Second)+time.Second, r.Duration)
		running = clock.Sleep(ctx, next-time.Since(start))
		p = Progress{Elapsed: time.Since(start), Cycles: r.cycle.Count()}
	}
}

func (r *run) loop(ctx context.Context, c caller) error {
	for served := false; !r.stopping.Load(); {
		start := time.Now()
		if err := c.enter(ctx); err != nil {
			return err
		}
		acquired := time.Since(start)
		if r.Hold > 0 && !r.stopping.Load() {
			clock.Sleep(ctx, r.Hold)
		}
		if err := c.leave(ctx); err != nil {
			return err
		}
		if r.measuring.Load() {
			r.acquire.Add(acquired)
			r.cycle.Add(time.Since(start))
			if !served {
				served = true
				r.served.Add(1)
			}
		}
	}
	return nil
}
