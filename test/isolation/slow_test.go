//go:build slow && linux && !race

// The race detector multiplies the memory and the processor time that these measure.

package isolation

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestSlowShortLeaseOutlivesAFloodOfReleases(t *testing.T) {
	c := start(t, setup{})
	body := must.Get(json.Marshal(api.Batch{Calls: calls(api.MaxBatchCalls, func(int) api.Call {
		return api.Call{Release: &api.IDRequest{ID: testcluster.NewID()}}
	})}))
	n := c.Follower()
	short := must.Get(n.Acquire(t.Context(), api.AcquireRequest{Lock: "short", TTLMs: new(int64(5000))}))
	ctx, stop := context.WithTimeout(t.Context(), 12*time.Second)
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for i := range 250 {
		callers.Go(func() {
			for ctx.Err() == nil {
				_, _, _ = c.flood(c.Nodes[i%3]).Raw(ctx, http.MethodPost, "/v1/batch", body) // the flood may be refused
			}
		})
	}
	for tick := time.Tick(time.Second); ctx.Err() == nil; <-tick {
		must.Get(n.Renew(t.Context(), short.ID))
	}
}

// largestClaim has 64 names and a value of the greatest lengths.
func largestClaim(i int) api.Call {
	call := largeValue(i)
	r := call.Acquire
	r.Lock, r.ID, r.Label = "", fmt.Sprintf("%064d", i), strings.Repeat("l", api.MaxLabelBytes)
	for j := range api.MaxLocksPerClaim {
		r.Locks = append(r.Locks, fmt.Sprintf("%0*d", api.MaxNameBytes, i*api.MaxLocksPerClaim+j))
	}
	return call
}

func peakResident(n *testcluster.Node) int {
	status := must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/status", n.PID())))
	return must.Get(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))) << 10
}

// The limit is stated with GOMEMLIMIT, since a test cannot make a control group.
// The peak resident size shows whether a real cap would have killed a node.
func TestSlowNoNodeOutgrowsItsMemoryLimit(t *testing.T) {
	const limit, perBatch = 1 << 30, 25
	c := start(t, setup{env: []string{"GOMEMLIMIT=1GiB"}})
	leader, lagging := c.Leader(), c.Follower()
	send := func(batch []api.Call) []byte {
		_, answers, err := c.flood(leader).Raw(t.Context(), http.MethodPost, "/v1/batch", must.Get(json.Marshal(api.Batch{Calls: batch})))
		return must.Get(answers, err)
	}
	made := 0
	for full := false; !full; made += perBatch {
		if made > 10_500 {
			t.Fatal("10,500 claims of the largest size were all granted")
		}
		full = bytes.Contains(send(calls(perBatch, func(i int) api.Call { return largestClaim(made + i) })), []byte("--max-state-bytes"))
	}

	// Replacing claims fills the history, and leaves one node to catch up from a snapshot.
	lagging.Pause()
	for old := 0; old < 4000; old, made = old+perBatch, made+perBatch {
		send(calls(perBatch, func(i int) api.Call { return api.Call{Release: &api.IDRequest{ID: largestClaim(old + i).Acquire.ID}} }))
		send(calls(perBatch, func(i int) api.Call { return largestClaim(made + i) }))
	}
	lagging.Resume()
	for _, n := range c.Nodes {
		flood := c.overHTTP2(n)
		for range 100 {
			openUnread(t.Context(), flood, "/v1/locks?limit=1000")
			c.send(n, c.post("/v1/batch", strings.Repeat(" ", api.MaxBodyBytes))[:64<<10])
		}
	}
	applied := must.Get(leader.Status(t.Context())).AppliedIndex
	testcluster.Eventually(t, "the paused node to catch up", func(ctx context.Context) error {
		if status, err := lagging.Status(ctx); status.AppliedIndex < applied {
			return fmt.Errorf("it is at %d of %d, %w", status.AppliedIndex, applied, err)
		}
		return nil
	})
	for _, n := range c.Nodes {
		c.wantQuietServed(n)
		if t.Logf("%s peaked at %d MiB", n.Name, peakResident(n)>>20); peakResident(n) > limit {
			t.Errorf("%s passed its limit", n.Name)
		}
	}
}
