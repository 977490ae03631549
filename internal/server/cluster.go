package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const readyCheck = 10 * time.Millisecond

// ClusterConfig describes a cluster in one process, on loopback.
type ClusterConfig struct {
	// Nodes is 1, 3 or 5. Zero means 3.
	Nodes int
	// Port is the first node's, and the others' follow. Zero takes any free ones.
	Port int
	// RedisPort is the first node's Redis port, and the others' follow. Zero is none.
	RedisPort int
	// DataDir gets a folder for each node. If empty, a temporary one is made,
	// and removed by Close.
	DataDir string
	Log     *slog.Logger
	// Each may change a node's Config, but for Listen, before the node starts.
	Each func(i int, config *Config)
}

// Cluster is a set of nodes, named n1, n2 and so on.
type Cluster struct {
	Nodes     []*Node
	temporary string
}

// StartCluster returns once every node is ready. ctx bounds only the start.
func StartCluster(ctx context.Context, config ClusterConfig) (*Cluster, error) {
	c := new(Cluster)
	err := c.start(config)
	if err == nil {
		err = c.awaitReady(ctx)
	}
	if err != nil {
		_ = c.Close() // err is the cause
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(config ClusterConfig) (err error) {
	var listeners []net.Listener
	defer func() {
		for _, unused := range listeners[len(c.Nodes):] {
			unused.Close()
		}
	}()
	var peers []Peer
	for i := range cmp.Or(config.Nodes, 3) {
		port := 0
		if config.Port != 0 {
			port = config.Port + i
		}
		listener, err := listen(loopback(port))
		if err != nil {
			return fmt.Errorf("%w: change --port", err)
		}
		listeners = append(listeners, listener)
		peers = append(peers, Peer{Name: fmt.Sprintf("n%d", i+1), Address: listener.Addr().String()})
	}
	if config.DataDir == "" {
		if c.temporary, err = os.MkdirTemp("", "picket-"); err != nil {
			return fmt.Errorf("%w: give --data-dir", err)
		}
		config.DataDir = c.temporary
	} else if kept, _ := filepath.Glob(filepath.Join(config.DataDir, "n[1-5]", "node.json")); len(kept) > len(peers) {
		return fmt.Errorf("--data-dir %s holds a cluster of %d nodes: change --nodes or --data-dir", config.DataDir, len(kept))
	}
	for i, peer := range peers {
		node := Config{Name: peer.Name, Listen: peer.Address, DataDir: filepath.Join(config.DataDir, peer.Name), Peers: slices.Clone(peers)}
		if config.RedisPort != 0 {
			node.RedisListen, node.redisFlag = loopback(config.RedisPort+i), "--redis-port"
		}
		if config.Log != nil {
			node.Log = config.Log.With("node", peer.Name)
		}
		if config.Each != nil {
			config.Each(i, &node)
		}
		node.setDefaults()
		node.nodesInProcess = len(peers)
		n, err := start(node, listeners[i])
		if err != nil {
			return err
		}
		c.Nodes = append(c.Nodes, n)
	}
	return nil
}

func (c *Cluster) awaitReady(ctx context.Context) error {
	for _, n := range c.Nodes {
		for !n.Ready() {
			select {
			case <-time.After(readyCheck):
			case <-ctx.Done():
				return fmt.Errorf("the cluster is not ready: %w", ctx.Err())
			}
			if err := c.Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Err returns the failure of the first node that has stopped for one.
func (c *Cluster) Err() error {
	for _, n := range c.Nodes {
		if err := n.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Endpoints returns each node's HOST:PORT.
func (c *Cluster) Endpoints() []string {
	var endpoints []string
	for _, n := range c.Nodes {
		endpoints = append(endpoints, n.Addr())
	}
	return endpoints
}

// Close stops every node. It may be called more than once.
func (c *Cluster) Close() error {
	var closing errgroup.Group
	for _, n := range c.Nodes {
		closing.Go(n.Close)
	}
	return errors.Join(closing.Wait(), os.RemoveAll(c.temporary))
}
