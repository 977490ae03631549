package daemon

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

// awaitHeapGoal collects garbage until the size at which the next collection is due fits.
func awaitHeapGoal(t *testing.T, least, most uint64) {
	t.Helper()
	goal := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}}
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); {
		runtime.GC()
		metrics.Read(goal)
		if got := goal[0].Value.Uint64(); got >= least && got <= most {
			return
		}
	}
	t.Fatalf("the heap may grow to %d bytes, want %d to %d", goal[0].Value.Uint64(), least, most)
}

func TestOnlyASmallHeapGetsMoreRoom(t *testing.T) {
	t.Setenv("GOGC", "")
	SpaceOutGC()
	awaitHeapGoal(t, minHeapGrowth, 2*minHeapGrowth)

	const large = 4 * minHeapGrowth
	live := make([]byte, large)
	awaitHeapGoal(t, 2*large, 2*large+minHeapGrowth)
	runtime.KeepAlive(live)

	awaitHeapGoal(t, minHeapGrowth, 2*minHeapGrowth)
}
