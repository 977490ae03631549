package testcluster

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"testing"
)

// Node is one `picket serve`. A change to its fields applies at its next Start.
type Node struct {
	// Caller talks to this node, at Listen.
	*Caller
	// Process is the node's latest run, or nil before the first.
	*Process

	Name string
	// Listen is reserved for the whole test, also while the node is down.
	Listen string
	// Address is where its peers reach the node.
	Address string
	// RedisAddress, unless it is empty, is --redis-listen. It is reserved like Listen.
	RedisAddress string

	DataDir string
	Peers   string
	Binary  string
	// Flags follow --name, --listen, --data-dir and --peers.
	Flags []string
	// Env is added to the result of Environ.
	Env []string

	t testing.TB
}

// Start runs the node, and does not wait for it: see WaitReady.
func (n *Node) Start() {
	n.t.Helper()
	if n.Process != nil && !n.Exited() {
		n.t.Fatalf("%s is already running", n.Name)
	}
	args := []string{"serve", "--name", n.Name, "--listen", n.Listen, "--data-dir", n.DataDir, "--peers", n.Peers}
	if n.RedisAddress != "" {
		args = append(args, "--redis-listen", n.RedisAddress)
	}
	cmd := exec.Command(n.Binary, append(args, n.Flags...)...)
	cmd.Env = append(Environ(), n.Env...)
	// A POST is not sent again if its connection turns out to be to a dead run.
	n.HTTP.CloseIdleConnections()
	n.Process = Spawn(n.t, n.Name, cmd)
}

// Restart kills the node if it is running, and starts it on the same data.
func (n *Node) Restart() {
	n.t.Helper()
	n.Kill()
	n.Start()
}

// Wipe kills the node if it is running, and removes its data folder.
func (n *Node) Wipe() {
	n.t.Helper()
	n.Kill()
	if err := os.RemoveAll(n.DataDir); err != nil {
		n.t.Fatal(err)
	}
}

// Live reports whether the node is running and not paused.
func (n *Node) Live() bool {
	return n.Process != nil && !n.Exited() && !n.halted.Load()
}

// WaitReady waits until /readyz says that the node has caught up with a leader.
func (n *Node) WaitReady() {
	n.t.Helper()
	Eventually(n.t, n.Name+" to be ready", func(ctx context.Context) error {
		if n.Exited() {
			n.t.Fatalf("%s exited with code %d before it was ready", n.Name, n.Wait())
		}
		return n.Do(ctx, http.MethodGet, "/readyz", nil, nil)
	})
}
