package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// minHeapGrowth is how far the heap may always grow between two collections.
	minHeapGrowth = 32 << 20
	// The runtime scales its own least heap size, runtimeMinHeap, by the GC percentage.
	runtimeMinHeap   = 4 << 20
	defaultGCPercent = 100
)

// SpaceOutGC makes the garbage collector run less often while the heap is small.
// By default it runs whenever the heap has doubled, which a busy node with few locks
// soon reaches. A memory limit still holds, and setting GOGC turns this off.
func SpaceOutGC() {
	if os.Getenv("GOGC") == "" {
		adjustGC(struct{}{})
	}
}

// adjustGC sets the GC percentage, and arranges to be called after the next collection.
func adjustGC(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64() + live[1].Value.Uint64()))
	// The object is garbage at once. It is too large for the tiny allocator, whose
	// objects share a block and could outlive the next collection.
	runtime.AddCleanup(new([32]byte), adjustGC, struct{}{})
}

// gcPercent returns the GOGC that lets a heap grow by minHeapGrowth or more.
func gcPercent(live uint64) int {
	return max(defaultGCPercent, int(100*minHeapGrowth/max(live, runtimeMinHeap)))
}
