package raft

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/raft/internal/peernet"
)

// Config describes a node. Only Secret, Secrets, TokenFloor, HoldOff,
// MaxStateBytes and DiskFault may be left at zero.
type Config struct {
	Name    string
	DataDir string
	// Peers lists this node and those that it asks for a cluster.
	Peers []Peer
	// Dial connects to the named node's port, with TLS if that is on.
	Dial func(ctx context.Context, to Peer) (net.Conn, error)
	// Secret is what nodes prove to each other.
	Secret []byte
	// Secrets, if it returns any, replaces Secret. It is called for each proof, so
	// its result may change. Any of them is accepted, and they are tried in order.
	Secrets func() [][]byte

	// TokenFloor and HoldOff count when a cluster is formed. From format 2 on,
	// TokenFloor also counts whenever this node becomes the leader.
	TokenFloor uint64
	HoldOff    time.Duration

	ElectionTimeout time.Duration
	MaxClaims       int
	// MaxStateBytes bounds the size of the claims and sessions while this node
	// leads, from format 2 on. Zero means no bound.
	MaxStateBytes int
	// SnapshotEntries is the most log entries between two snapshots.
	SnapshotEntries uint64

	Version string
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Wall is the clock that people are shown.
	Wall func() time.Time
	// DiskFault lets a test block or fail each write of the log.
	DiskFault func() error
}

// peers returns Peers as package peernet takes them.
func (c *Config) peers() []peernet.Peer {
	peers := make([]peernet.Peer, len(c.Peers))
	for i, p := range c.Peers {
		peers[i] = peernet.Peer(p)
	}
	return peers
}

func (c *Config) secrets() [][]byte {
	if c.Secrets != nil {
		if secrets := c.Secrets(); len(secrets) > 0 {
			return secrets
		}
	}
	return [][]byte{c.Secret}
}

func (c *Config) dial(ctx context.Context, to peernet.Peer) (net.Conn, error) {
	return c.Dial(ctx, Peer(to))
}

// address returns the node's own address in Peers.
func (c *Config) address() string { return peernet.AddressOf(c.peers(), c.Name) }
