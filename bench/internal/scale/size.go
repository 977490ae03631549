package scale

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/picketlock/picket/bench/internal/compare"
)

// fullLoad is the workload that stands for a busy cluster.
var fullLoad = compare.Workload{Callers: 512, Locks: 512}

// Plan sets the times of the runs at size.
type Plan struct {
	// Probe is the length of one run of 512 callers.
	Probe time.Duration
	// SnapshotWait bounds how long such runs go on until every node has written
	// a snapshot at full size.
	SnapshotWait time.Duration
	// SessionTTL is the sessions' lease.
	SessionTTL time.Duration
}

// Size is a run with many locks, sessions or waiters.
type Size struct {
	Kind  string `json:"kind"`
	Count int    `json:"count"`
	// Baseline marks a run of the program that --baseline names.
	Baseline bool `json:"baseline,omitzero"`
	// Heap is the leader's live heap in bytes at full size, history included,
	// and EmptyHeap what it was at the start.
	Heap      int64 `json:"heap"`
	EmptyHeap int64 `json:"empty_heap"`
	// Resident is the leader's resident memory in bytes after Load.
	Resident int64 `json:"resident"`
	// Operation is what the kind does most, Rate how many were made a second,
	// and CPU what one cost all the nodes together.
	Operation string        `json:"operation"`
	Rate      float64       `json:"rate"`
	CPU       time.Duration `json:"cpu_ns"`
	// Load holds the runs of 512 other callers, made at full size.
	Load []compare.Sample `json:"load"`
	// Snapshotted says that every node wrote a snapshot at full size.
	Snapshotted bool `json:"snapshotted"`
	// Lost counts the locks, sessions or waiters that went missing.
	Lost    int      `json:"lost"`
	Health  Health   `json:"health"`
	Restart *Restart `json:"restart,omitzero"`
}

// HeapEach is the growth of the live heap, in bytes for each one.
func (s *Size) HeapEach() int64 { return (s.Heap - s.EmptyHeap) / int64(s.Count) }

// time runs work, which makes count operations.
func (s *Size) time(c *cluster, count int, work func() error) error {
	wall, cpu, err := c.cost(work)
	s.Rate, s.CPU = float64(count)/wall.Seconds(), cpu/time.Duration(count)
	return err
}

// inspect weighs the full cluster, then loads it until it has taken snapshots.
func (s *Size) inspect(ctx context.Context, c *cluster, plan Plan) error {
	full, err := c.node.Status(ctx)
	if err != nil {
		return err
	}
	if s.Heap, err = c.liveHeap(ctx); err != nil {
		return fmt.Errorf("weigh the heap: %w", err)
	}
	s.EmptyHeap = c.emptyHeap
	log.Printf("%d %s: %d bytes of live heap each", s.Count, s.Kind, s.HeapEach())
	for began := time.Now(); len(s.Load) < 3 || !s.Snapshotted && time.Since(began) < plan.SnapshotWait; {
		sample, err := compare.Measure(ctx, c, fullLoad, plan.Probe/10, plan.Probe)
		if err != nil {
			return err
		}
		log.Printf("%d %s: %v make %.0f cycles/s", s.Count, s.Kind, fullLoad, sample.Rate)
		s.Load = append(s.Load, sample)
		if s.Snapshotted, err = c.snapshotsReach(full.AppliedIndex); err != nil {
			return err
		}
	}
	s.Resident, err = c.leader.Resident()
	return err
}
