package logstore

import (
	"context"
	"fmt"
	"time"

	"github.com/picketlock/picket/internal/clock"
)

// A stalled write is timed in ticks, not by the clock: a process that was
// paused in the middle of one has nothing wrong with its disk.
const (
	stallTick    = 100 * time.Millisecond
	ticksToYield = 10
	ticksToStop  = 100
)

// Stalled reports whether the write in progress has taken over a second.
func (s *Store) Stalled() bool { return s.stalled.Load() }

// Watch looks out for a write that does not end, until ctx does.
func (s *Store) Watch(ctx context.Context) {
	var seen uint64
	for ticks := 0; clock.Sleep(ctx, stallTick); {
		if edges := s.edges.Load(); edges == seen && edges%2 == 1 {
			ticks++
		} else {
			seen, ticks = edges, 0
		}
		s.stalled.Store(ticks >= ticksToYield)
		if ticks == ticksToStop {
			s.config.Fail(fmt.Errorf("a write of the log has stalled for %v: check the disk", ticksToStop*stallTick))
		}
	}
}
