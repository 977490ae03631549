package raft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// The times are simulated. Raft alone takes 1.7 timeouts on average.
func TestFollowerMissesItsLeaderSoonAfterTheTimeout(t *testing.T) {
	const trials = 100
	var total time.Duration
	config := testConfig("")
	for range trials {
		synctest.Test(t, func(t *testing.T) {
			took := timeToStand(t, &config)
			if took < config.ElectionTimeout {
				t.Errorf("it stood after %v, within the timeout of %v", took, config.ElectionTimeout)
			}
			total += took
		})
	}
	if mean := float64(total/trials) / float64(config.ElectionTimeout); mean > 1.4 {
		t.Errorf("it stood after %.2f timeouts on average, want under 1.4", mean)
	}
}

// timeToStand sends a follower heartbeats, and returns how long after the last it stands.
func timeToStand(t *testing.T, config *Config) time.Duration {
	_, leader := hraft.NewInmemTransport("leader")
	_, follower := hraft.NewInmemTransport("follower")
	leader.Connect("follower", follower)
	store := hraft.NewInmemStore()
	raft, err := hraft.NewRaft(raftConfig(config, "follower", hclog.NewNullLogger()), new(machine), store, store, hraft.NewInmemSnapshotStore(), follower)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer func() { stop(); _ = raft.Shutdown().Error() }()
	members := hraft.Configuration{Servers: []hraft.Server{{ID: "leader", Address: "leader"}, {ID: "follower", Address: "follower"}}}
	if err := raft.BootstrapCluster(members).Error(); err != nil {
		t.Fatal(err)
	}
	go runElectionTimer(ctx, raft, config.ElectionTimeout)

	heartbeat := hraft.AppendEntriesRequest{RPCHeader: hraft.RPCHeader{ProtocolVersion: hraft.ProtocolVersionMax, ID: []byte("leader"), Addr: []byte("leader")}, Term: 1}
	for range 30 {
		time.Sleep(config.ElectionTimeout / 5)
		if err := leader.AppendEntries("follower", "follower", &heartbeat, new(hraft.AppendEntriesResponse)); err != nil {
			t.Fatal(err)
		}
	}
	silent := time.Now()
	for raft.State() == hraft.Follower {
		time.Sleep(time.Millisecond)
	}
	return time.Since(silent)
}

// Each write takes longer than the election timeout, and a vote needs four.
func TestElectionSucceedsOnSlowDisks(t *testing.T) {
	t.Parallel()
	var slow atomic.Bool
	nodes := openCluster(t, 3, func(_ int, config *Config) {
		config.ElectionTimeout = 100 * time.Millisecond
		config.DiskFault = func() error {
			if slow.Load() {
				time.Sleep(150 * time.Millisecond)
			}
			return nil
		}
	})
	old := commitOne(t, nodes...)
	slow.Store(true)
	old.fail(errors.New("killed by the test"))
	rest := slices.DeleteFunc(nodes, func(n *Node) bool { return n == old })
	commitOne(t, rest...)
	slow.Store(false)
	testcluster.Eventually(t, "the timeout to return to its setting", func(context.Context) error {
		for _, n := range rest {
			if timeout := n.raft.ReloadableConfig().ElectionTimeout; timeout != n.config.ElectionTimeout {
				return fmt.Errorf("%s has %v", n.Name(), timeout)
			}
		}
		return nil
	})
}
