//go:build linux && slow

package proxies

import (
	"slices"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// Each fault outlasts the jobs' lease, and a frozen node stays frozen while they finish.
// Three locks for each proxy put some job's connection on every node.
func TestSlowNoHolderLosesItsLock(t *testing.T) {
	for name, fault := range map[string]fault{
		"FrozenFollower": {target: (*testcluster.Cluster).Follower},
		"FrozenLeader":   {target: (*testcluster.Cluster).Leader},
		"KilledLeader":   killedLeader,
	} {
		// A few setups at a time, because all their jobs together overload a small machine.
		for some := range slices.Chunk(setups, 4) {
			t.Run(name+"/from-"+some[0].name, func(t *testing.T) { newTestbed(t, some, false).survive(t, "Jobs", 3, "10s", fault, 14*time.Second) })
		}
	}
}

// The default idle timeouts are 60 s in nginx and 50 s in Debian's haproxy.cfg. The
// shipped configurations must also keep a plain request open, which nobody repeats.
func TestSlowWaitsOutlastTheDefaultTimeouts(t *testing.T) {
	newTestbed(t, setups, false).each(t, "Wait", func(t *testing.T, p *proxy) {
		lock := "wait/" + p.name + "/"
		holder := p.startJob(t, lock, "holder")
		holder.WaitLog("started")
		waiter := p.startJob(t, lock, "waiter")
		p.awaitWaiters(t, lock, 1)
		if p.shipped {
			plain := api.AcquireRequest{Lock: "plain/" + p.name, TTLMs: new(int64(66_000)), WaitMs: 600_000}
			for range 2 { // the second waits for the first to expire
				_, err := p.Acquire(t.Context(), plain)
				must.Do(t, err)
			}
		} else {
			time.Sleep(66 * time.Second) // the wait's duration is the subject of the test
		}
		holder.finish(t)
		waiter.finish(t)
		p.wantHistory(t, lock, inOrder)
	})
}
