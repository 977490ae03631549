package client_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/httpapi"
	"github.com/picketlock/picket/internal/server"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/raft"
)

// simulation is real nodes and clients in simulated time, on a network in
// memory. Time passes only while every goroutine waits, so a busy machine
// cannot make a lease run out, and a test of minutes takes milliseconds.
type simulation struct {
	*memoryNetwork
	t *testing.T
	// nodes are the first cluster's, and endpoints their addresses.
	nodes     []*simulatedNode
	endpoints []string
	hosts     map[string][]netip.Addr
}

// simulatedElectionTimeout is longer than the default, because most of a
// simulation's work is Raft's heartbeats.
const simulatedElectionTimeout = 600 * time.Millisecond

// simulations bounds how many run at once, to leave CPU for the tests in real time.
var simulations = make(chan struct{}, 4)

// simulate runs a test with a cluster of the given size.
func simulate(t *testing.T, size int, test func(*testing.T, *simulation)) {
	t.Parallel()
	simulations <- struct{}{}
	defer func() { <-simulations }()
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{memoryNetwork: newMemoryNetwork(), t: t, hosts: map[string][]netip.Addr{}}
		t.Cleanup(func() {
			close(s.done)
			time.Sleep(time.Minute) // time stops when the test ends, and goroutines may still be asleep
		})
		s.nodes = s.startCluster(size)
		for _, n := range s.nodes {
			s.endpoints = append(s.endpoints, n.address)
		}
		test(t, s)
	})
}

type simulatedNode struct {
	*raft.Node
	*memoryListener
	address string
	stop    func()
}

func (n *simulatedNode) peer() raft.Peer { return raft.Peer{Name: n.Name(), Address: n.address} }

// startCluster returns the ready nodes of a new cluster.
func (s *simulation) startCluster(size int) (nodes []*simulatedNode) {
	var peers []raft.Peer
	for i := range size {
		peers = append(peers, raft.Peer{Name: fmt.Sprint("n", i+1), Address: s.listen().Addr().String()})
	}
	for _, self := range peers {
		nodes = append(nodes, s.startNode(self, peers))
	}
	for _, n := range nodes {
		s.await(n.Name()+" to be ready", n.Ready)
	}
	return nodes
}

func (s *simulation) startNode(self raft.Peer, peers []raft.Peer) *simulatedNode {
	log, metrics := slog.New(slog.DiscardHandler), prometheus.NewRegistry()
	dial := func(_ context.Context, to raft.Peer) (net.Conn, error) { return s.dialFrom(self.Address, to.Address) }
	n := &simulatedNode{memoryListener: s.listener(self.Address), address: self.Address}
	n.Node = must.Get(raft.Open(raft.Config{
		Name: self.Name, DataDir: s.t.TempDir(), Peers: peers, Dial: dial, Log: log, Metrics: metrics, Wall: time.Now,
		ElectionTimeout: simulatedElectionTimeout, MaxClaims: server.DefaultMaxClaims, SnapshotEntries: server.DefaultSnapshotEntries,
	}))
	front := httpapi.New(httpapi.Config{
		Node: n.Node, DialLeader: dial, Exposed: true, Log: log, Metrics: metrics,
		MaxConnections: server.DefaultMaxConnections, MaxWaits: server.DefaultMaxWaits,
	})
	go func() { _ = front.Serve(n.memoryListener) }() // it fails only at stop
	n.stop = sync.OnceFunc(func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		front.Close(now)
		must.Do(s.t, n.Node.Close())
	})
	s.t.Cleanup(n.stop)
	return n
}

func (s *simulation) await(what string, happened func() bool) {
	s.t.Helper()
	testcluster.Eventually(s.t, what, func(context.Context) error {
		if !happened() {
			return context.DeadlineExceeded
		}
		return nil
	})
}

// connect is like the function of that name.
func (s *simulation) connect(cfg client.Config) *client.Client {
	s.t.Helper()
	return s.connectIn(s.environment(), cfg)
}

func (s *simulation) environment() client.Environment {
	return client.Environment{Dial: s.dial, Lookup: s.lookup, SteadyRate: 1, RawRate: 1}
}

func (s *simulation) connectIn(env client.Environment, cfg client.Config) *client.Client {
	s.t.Helper()
	c, err := client.NewSimulated(withDefaults(cfg, s.endpoints), env)
	must.Do(s.t, err)
	s.t.Cleanup(func() { c.Close() })
	return c
}

// caller makes single HTTP calls to the first node.
func (s *simulation) caller() *testcluster.Caller {
	caller := testcluster.NewCaller(s.t, s.endpoints[0], nil)
	caller.HTTP.Transport.(*http.Transport).DialContext = s.dial
	return caller
}
