package raft

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	hraft "github.com/hashicorp/raft"
)

// The times are simulated. Raft alone takes 1.7 timeouts on average.
func TestFollowerMissesItsLeaderSoonAfterTheTimeout(t *testing.T) {
	const trials = 100
	var total time.Duration
	config := testConfig("")
	for range trials {
		synctest.Test(t, func(t *testing.T) {
			took := timeToStand(t, &Node{config: config, id: "follower"})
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

// timeToStand sends n heartbeats, and returns how long after the last it stands.
func timeToStand(t *testing.T, n *Node) time.Duration {
	_, leader := hraft.NewInmemTransport("leader")
	_, follower := hraft.NewInmemTransport("follower")
	leader.Connect("follower", follower)
	store := hraft.NewInmemStore()
	var err error
	if n.raft, err = hraft.NewRaft(n.raftConfig(hclog.NewNullLogger()), new(machine), store, store, hraft.NewInmemSnapshotStore(), follower); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer func() { stop(); _ = n.raft.Shutdown().Error() }()
	members := hraft.Configuration{Servers: []hraft.Server{{ID: "leader", Address: "leader"}, {ID: "follower", Address: "follower"}}}
	if err := n.raft.BootstrapCluster(members).Error(); err != nil {
		t.Fatal(err)
	}
	go n.detectLeaderTimeout(ctx)

	heartbeat := hraft.AppendEntriesRequest{RPCHeader: hraft.RPCHeader{ProtocolVersion: hraft.ProtocolVersionMax, ID: []byte("leader"), Addr: []byte("leader")}, Term: 1}
	for range 30 {
		time.Sleep(n.config.ElectionTimeout / 5)
		if err := leader.AppendEntries("follower", "follower", &heartbeat, new(hraft.AppendEntriesResponse)); err != nil {
			t.Fatal(err)
		}
	}
	silent := time.Now()
	for n.raft.State() == hraft.Follower {
		time.Sleep(time.Millisecond)
	}
	return time.Since(silent)
}
