package faults

import (
	"maps"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// network carries all traffic between nodes, through a TCP proxy on loopback
// for each ordered pair of them.
type network struct {
	wg sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	closed  bool
	blocked map[flow]bool
	delay   time.Duration
	conns   map[net.Conn]bool
}

// flow is one direction of the connections that one node makes to another.
type flow struct {
	caller, callee string
	replies        bool
}

// newNetwork gives each node, before it starts, its own way to every other.
func newNetwork(t *testing.T, nodes []*testcluster.Node) *network {
	n := &network{blocked: map[flow]bool{}, conns: map[net.Conn]bool{}}
	n.changed = sync.NewCond(&n.mu)
	t.Cleanup(func() {
		n.change(func() { n.closed = true })
		n.reset()
		n.wg.Wait()
	})
	for _, from := range nodes {
		for _, to := range nodes {
			if from == to {
				continue
			}
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { listener.Close() })
			from.Flags = append(from.Flags, "--dial", to.Name+"="+listener.Addr().String())
			n.wg.Go(func() { n.serve(listener, from.Name, to.Name, to.Listen) })
		}
	}
	return n
}

func (n *network) serve(listener net.Listener, caller, callee, address string) {
	for {
		in, err := listener.Accept()
		if err != nil {
			return
		}
		n.wg.Go(func() {
			defer in.Close()
			out, err := net.Dial("tcp", address)
			if err != nil {
				return
			}
			defer out.Close()
			open := false
			n.change(func() { n.conns[in], n.conns[out], open = true, true, !n.closed })
			defer n.change(func() { delete(n.conns, in); delete(n.conns, out) })
			if open {
				n.wg.Go(func() { n.carry(flow{caller, callee, true}, in, out) })
				n.carry(flow{caller, callee, false}, out, in)
			}
		})
	}
}

// carry copies one flow. As on a real network, a partition holds bytes back in
// silence, and what it held arrives late unless the connection is reset.
func (n *network) carry(f flow, to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		size, err := from.Read(buffer)
		time.Sleep(n.await(f))
		if _, writeErr := to.Write(buffer[:size]); err != nil || writeErr != nil {
			return
		}
	}
}

// await returns the delay once the flow is open.
func (n *network) await(f flow) time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.blocked[f] && !n.closed {
		n.changed.Wait()
	}
	return n.delay
}

func (n *network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	n.changed.Broadcast()
}

// block stops the flows that each node of one group has with each of another.
func (n *network) block(from, to []*testcluster.Node, flows func(from, to string) []flow) {
	n.change(func() {
		for _, a := range from {
			for _, b := range to {
				for _, f := range flows(a.Name, b.Name) {
					n.blocked[f] = true
				}
			}
		}
	})
}

func bothWays(a, b string) []flow { return append(allBytes(a, b), allBytes(b, a)...) }

// allBytes is everything that a sends to b, be it a request or a reply.
func allBytes(a, b string) []flow { return []flow{{a, b, false}, {b, a, true}} }

// requests leaves b able to call a, and to hear its replies.
func requests(a, b string) []flow { return []flow{{a, b, false}} }

func (n *network) slow(delay time.Duration) { n.change(func() { n.delay = delay }) }

// reset breaks every connection, and loses what was on its way.
func (n *network) reset() {
	var conns map[net.Conn]bool
	n.change(func() { conns = maps.Clone(n.conns) })
	for conn := range conns {
		conn.Close()
	}
}

func (n *network) heal() {
	n.change(func() {
		clear(n.blocked)
		n.delay = 0
	})
}
