// Package scale takes one Picket cluster to its stated sizes and past its
// capacity, and records whether it kept its leader and its leases.
package scale

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/bench/internal/proc"
	"github.com/picketlock/picket/bench/internal/system"
	"github.com/picketlock/picket/bench/internal/wire"
)

const (
	lastCollectionMetric = "go_memstats_last_gc_time_seconds"
	liveHeapMetric       = "go_gc_heap_live_bytes"
)

// cluster is a new cluster, with a connection to its leader.
type cluster struct {
	*system.Picket
	leader *proc.Server
	node   *wire.Node
	// emptyHeap is the live heap before any lock was taken.
	emptyHeap int64
	// salt makes ids as long as the Go client's.
	salt string
}

func start(ctx context.Context, lab *system.Lab) (*cluster, error) {
	picket, err := system.NewPicket(lab)
	if err != nil {
		return nil, err
	}
	return attach(ctx, picket)
}

func attach(ctx context.Context, picket *system.Picket) (_ *cluster, err error) {
	c := &cluster{Picket: picket, salt: rand.Text()[:16]}
	if err := c.findLeader(ctx); err != nil {
		return nil, err
	}
	c.emptyHeap, err = c.liveHeap(ctx)
	return c, err
}

func (c *cluster) findLeader(ctx context.Context) error {
	leaders, err := c.Leader(ctx)
	if err == nil {
		c.leader, c.node = leaders[0], wire.Dial(leaders[0].Addr)
	}
	return err
}

func (c *cluster) close() {
	c.node.Close()
	c.Servers().Kill()
}

// id returns the nth id of a series, which is named by a letter.
func (c *cluster) id(series rune, n int) string { return fmt.Sprintf("%s%c%09d", c.salt, series, n) }

func milliseconds(d time.Duration) *int64 { return new(d.Milliseconds()) }

// calls makes the calls numbered from first up to end.
func calls(first, end int, call func(n int) api.Call) []api.Call {
	batch := make([]api.Call, 0, end-first)
	for n := first; n < end; n++ {
		batch = append(batch, call(n))
	}
	return batch
}

// cost runs work, and returns the wall time and the processor time of all the
// nodes together.
func (c *cluster) cost(work func() error) (wall, cpu time.Duration, err error) {
	before, err := c.Servers().CPU()
	if err != nil {
		return 0, 0, err
	}
	began := time.Now()
	if err := work(); err != nil {
		return 0, 0, err
	}
	wall = time.Since(began)
	after, err := c.Servers().CPU()
	return wall, after - before, err
}

// liveHeap returns the leader's live heap as of a collection that begins after
// this call. It provokes one with reads, which add no state.
func (c *cluster) liveHeap(ctx context.Context) (int64, error) {
	page := api.Call{Locks: &api.LocksRequest{Limit: new(int64(api.MaxPageSize))}}
	// The first collection to end may have begun earlier, so it takes two.
	for seen := map[float64]bool{}; ; {
		values, err := c.node.Metrics(ctx, lastCollectionMetric, liveHeapMetric)
		if err != nil {
			return 0, err
		}
		if seen[values[0]] = true; len(seen) == 3 {
			return int64(values[1]), nil
		}
		if err := c.node.All(ctx, page, page, page, page); err != nil {
			return 0, err
		}
	}
}

// snapshotIndex returns the log index of a node's newest whole snapshot, or
// zero. Raft names each one TERM-INDEX-TIME.
func snapshotIndex(s *proc.Server) (newest uint64, err error) {
	entries, err := os.ReadDir(filepath.Join(s.Dir, "data", "snapshots"))
	for _, entry := range entries {
		var term, index uint64
		if _, err := fmt.Sscanf(entry.Name(), "%d-%d-", &term, &index); err == nil && !strings.HasSuffix(entry.Name(), ".tmp") {
			newest = max(newest, index)
		}
	}
	return newest, err
}

// snapshotsReach reports whether every node has a snapshot that includes index.
func (c *cluster) snapshotsReach(index uint64) (bool, error) {
	for _, s := range c.Servers() {
		if newest, err := snapshotIndex(s); err != nil || newest < index {
			return false, err
		}
	}
	return true, nil
}
