package fsm_test

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/picketlock/picket/fsm"
)

var stateSizes = []int{10_000, 1_000_000}

// heldLocks returns a state in which each lock has one holder. The names are not
// in the order of arrival, as real ones are not.
func heldLocks(b *testing.B, locks int) *rig {
	r := newRig(b)
	for i := range locks {
		r.must(r.claim(fmt.Sprintf("order/%08x", uint32(i)*2654435761)))
	}
	return r
}

// timedMutex keeps the longest span for which it was held.
type timedMutex struct {
	mu      sync.Mutex
	since   time.Time
	longest time.Duration
}

func (m *timedMutex) Lock() {
	m.mu.Lock()
	m.since = time.Now()
}

func (m *timedMutex) Unlock() {
	m.longest = max(m.longest, time.Since(m.since))
	m.mu.Unlock()
}

// BenchmarkSnapshotPause reports the longest span for which a snapshot keeps
// entries from applying: when it is copied at once, and when it is copied in
// slices while locks are taken and released. Pass -benchtime=5x.
func BenchmarkSnapshotPause(b *testing.B) {
	for _, locks := range stateSizes {
		b.Run(fmt.Sprint("locks=", locks), func(b *testing.B) {
			r := heldLocks(b, locks)
			var atOnce, inSlices []time.Duration
			for b.Loop() {
				runtime.GC()
				start := time.Now()
				r.state.Snapshot()
				atOnce = append(atOnce, time.Since(start))
				runtime.GC()
				inSlices = append(inSlices, longestSlice(b, r))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(atOnce)/1e6, "ms/pause-at-once")
			b.ReportMetric(median(inSlices)/1e6, "ms/pause-in-slices")
			b.ReportMetric(median(atOnce)/median(inSlices), "ratio")
		})
	}
}

func longestSlice(b *testing.B, r *rig) time.Duration {
	var timed timedMutex
	timed.Lock()
	snap := r.state.BeginSnapshot(&timed)
	timed.Unlock()
	done := make(chan error)
	go func() {
		_, err := snap.WriteTo(io.Discard)
		done <- err
	}()
	for traffic := time.Tick(time.Millisecond); ; {
		select {
		case err := <-done:
			if err != nil {
				b.Fatal(err)
			}
			return timed.longest
		case <-traffic:
			timed.mu.Lock() // not timed
			for range 20 {
				r.must(release(r.must(r.claim(r.id()))))
			}
			timed.mu.Unlock()
		}
	}
}

// BenchmarkRestore also reports the heap of the restored state.
func BenchmarkRestore(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, locks := range stateSizes {
		b.Run(fmt.Sprint("locks=", locks), func(b *testing.B) {
			data := written(b, heldLocks(b, locks).state.Snapshot())
			empty := heap()
			var state *fsm.State
			for b.Loop() {
				var err error
				if state, err = fsm.Restore(bytes.NewReader(data)); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric((heap()-empty)/float64(state.Stats().Locks), "heap-bytes/lock")
			runtime.KeepAlive([]any{state, data})
		})
	}
}
