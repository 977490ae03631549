// Package testcluster runs real `picket serve` processes for tests.
//
//	c := testcluster.Start(t, testcluster.Config{})
//	grant, err := c.Nodes[0].Acquire(t.Context(), api.AcquireRequest{Lock: "a"})
//	c.Leader().Kill()
//
// When the test ends its processes are killed. It fails if a node reported a
// data race or panicked, and a failed test shows the end of each node's log.
//
// The methods of Caller return errors, and suit any goroutine. All else ends
// the test if it cannot do its job, so it belongs on the test's goroutine.
package testcluster

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Config describes a cluster. The zero value is three plain nodes.
type Config struct {
	// Nodes is 1, 3 or 5. Zero means 3.
	Nodes int
	// Flags are added to each node's command line.
	Flags []string
	// Advertise returns the address that --peers gives for a node, such as
	// that of a proxy in front of listen. Nil means listen itself.
	Advertise func(name, listen string) string
	// TLS serves with a new certificate for loopback; see Cluster.CAFile.
	TLS bool
	// KeysFile becomes --keys-file, and brings a new --cluster-secret-file.
	KeysFile string
	// Key is the API key that the nodes' callers send.
	Key string
	// Redis gives each node a Redis port: see Node.RedisAddress.
	Redis bool
	// Binary is the program to run. Empty means the result of Binary.
	Binary string
}

// Cluster is a set of nodes, named n1, n2 and so on.
type Cluster struct {
	// Nodes holds every node made so far, running or not.
	Nodes []*Node
	// CAFile is the certificate to trust, and ClientTLS trusts it. Both are
	// zero without Config.TLS.
	CAFile    string
	ClientTLS *tls.Config

	t      testing.TB
	config Config
	dir    string
}

// Start runs a cluster, and returns once every node is ready.
func Start(t testing.TB, config Config) *Cluster {
	t.Helper()
	c := New(t, config)
	for _, n := range c.Nodes {
		n.Start()
	}
	c.WaitReady()
	return c
}

// New lays out a cluster but starts no node, for a test that changes one
// node's flags or starts them in an order of its own.
func New(t testing.TB, config Config) *Cluster {
	t.Helper()
	if config.Nodes == 0 {
		config.Nodes = 3
	}
	if config.Binary == "" {
		config.Binary = Binary(t)
	}
	c := &Cluster{t: t, config: config, dir: t.TempDir()}
	c.config.Flags = append(c.securityFlags(), config.Flags...)
	for range config.Nodes {
		c.newNode()
	}
	for _, n := range c.Nodes {
		n.Peers = c.Peers()
	}
	return c
}

func (c *Cluster) securityFlags() []string {
	var flags []string
	if c.config.TLS {
		cert, key, roots, err := selfSigned()
		if err != nil {
			c.t.Fatalf("make a certificate: %v", err)
		}
		c.CAFile, c.ClientTLS = c.writeFile("cert.pem", cert), &tls.Config{RootCAs: roots}
		flags = append(flags, "--tls-cert", c.CAFile, "--tls-key", c.writeFile("key.pem", key), "--ca-file", c.CAFile)
	}
	if c.config.KeysFile != "" {
		secret := c.writeFile("secret", []byte(rand.Text()+rand.Text()))
		flags = append(flags, "--keys-file", c.config.KeysFile, "--cluster-secret-file", secret)
	}
	return flags
}

func (c *Cluster) writeFile(name string, data []byte) string {
	path := filepath.Join(c.dir, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		c.t.Fatal(err)
	}
	return path
}

func (c *Cluster) newNode() *Node {
	name, listen := fmt.Sprintf("n%d", len(c.Nodes)+1), Address(c.t)
	n := &Node{
		Name: name, Listen: listen, Address: listen,
		DataDir: filepath.Join(c.dir, name),
		Binary:  c.config.Binary,
		Flags:   slices.Clone(c.config.Flags),
		t:       c.t,
	}
	if c.config.Advertise != nil {
		n.Address = c.config.Advertise(name, listen)
	}
	if c.config.Redis {
		n.RedisAddress = Address(c.t)
	}
	n.Caller = NewCaller(c.t, listen, c.ClientTLS).WithKey(c.config.Key)
	c.Nodes = append(c.Nodes, n)
	return n
}

// Add starts one more, empty node, whose --peers lists all the nodes. It does
// not wait for it to join: see Node.WaitReady.
func (c *Cluster) Add() *Node {
	c.t.Helper()
	n := c.newNode()
	n.Peers = c.Peers()
	n.Start()
	return n
}

// Peers returns a value for --peers that lists every node.
func (c *Cluster) Peers() string {
	var peers []string
	for _, n := range c.Nodes {
		peers = append(peers, n.Name+"="+n.Address)
	}
	return strings.Join(peers, ",")
}

// Endpoints returns every node's URL. These bypass Config.Advertise.
func (c *Cluster) Endpoints() []string {
	var urls []string
	for _, n := range c.Nodes {
		urls = append(urls, n.URL)
	}
	return urls
}

// RedisAddresses returns every node's RedisAddress.
func (c *Cluster) RedisAddresses() []string {
	var addresses []string
	for _, n := range c.Nodes {
		addresses = append(addresses, n.RedisAddress)
	}
	return addresses
}

// Live returns the nodes that are running and not paused.
func (c *Cluster) Live() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Live() })
}

// Others returns the live nodes but for one.
func (c *Cluster) Others(but *Node) []*Node {
	return slices.DeleteFunc(c.Live(), func(n *Node) bool { return n == but })
}

// WaitReady waits for each node that the test has started, and has neither
// stopped nor paused, to be ready.
func (c *Cluster) WaitReady() {
	c.t.Helper()
	for _, n := range c.Nodes {
		if n.Process != nil && !n.halted.Load() {
			n.WaitReady()
		}
	}
}

// Leader waits for a live node to be a ready leader in the highest term that
// any live node knows. On a busy machine another may be elected at any moment.
func (c *Cluster) Leader() *Node {
	c.t.Helper()
	var leader *Node
	Eventually(c.t, "a leader", func(ctx context.Context) error {
		var latest, led uint64
		for _, n := range c.Live() {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			status, err := n.Status(ctx)
			cancel()
			if err != nil {
				continue
			}
			latest = max(latest, status.Term)
			if status.State == "leader" && status.Ready && status.Term > led {
				leader, led = n, status.Term
			}
		}
		if led == 0 || led < latest {
			return fmt.Errorf("no live node leads term %d", latest)
		}
		return nil
	})
	return leader
}

// Follower returns a live node other than the leader.
func (c *Cluster) Follower() *Node {
	c.t.Helper()
	others := c.Others(c.Leader())
	if len(others) == 0 {
		c.t.Fatal("the leader is the only live node")
	}
	return others[0]
}
