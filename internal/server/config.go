// Package server wires a node together, for picket serve, picket dev and tests.
package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/audit"
	"github.com/picketlock/picket/raft"
)

// What a zero in Config stands for.
const (
	DefaultName            = "n1"
	DefaultPort            = 7400
	DefaultElectionTimeout = 200 * time.Millisecond
	DefaultMaxClaims       = 2_000_000
	DefaultMaxConnections  = 20_000
	DefaultMaxWaits        = 200_000
	DefaultSnapshotEntries = 32_768
	// DefaultMaxStateBytes is lowered under a memory limit: see limits.go.
	DefaultMaxStateBytes = 2000 << 20
)

const (
	minElectionTimeout = 20 * time.Millisecond
	maxElectionTimeout = 10 * time.Second
	maxAuditMiB        = 1 << 20
	minConnections     = 16
	// maxTokenFloor leaves some 7,000,000,000,000 tokens below 2^53.
	maxTokenFloor = 9_000_000_000_000_000
)

// Peer is a node's name and address.
type Peer = raft.Peer

// Config describes one node. Its fields are the flags of picket serve, and
// errors name them so. Only DataDir is required.
type Config struct {
	Name string
	// Listen defaults to the node's address in Peers, and then to loopback.
	Listen  string
	DataDir string
	// Peers includes this node. With none, the node is a cluster by itself.
	Peers []Peer
	// Dial says where this node reaches others, if not at their own addresses.
	Dial []Peer
	// RedisListen turns on the Redis front. RedisAdvertise is where clients reach it.
	RedisListen, RedisAdvertise string

	TLSCert, TLSKey, CAFile     string
	KeysFile, ClusterSecretFile string
	// MoreSecretFiles are the repeats of --cluster-secret-file.
	MoreSecretFiles []string
	Insecure        bool
	TLSMode         TLSMode
	// AllowedHosts are more names that a node without keys answers to.
	AllowedHosts []string

	TokenFloor uint64
	HoldOff    time.Duration

	ElectionTimeout                     time.Duration
	MaxClaims, MaxConnections, MaxWaits int
	SnapshotEntries                     uint64
	MaxStateBytes                       int
	// Memory is the most bytes that the process may use, or zero. No flag sets it.
	Memory int64
	// nodesInProcess is how many nodes share the process's open files.
	nodesInProcess int
	// redisFlag is the flag that set RedisListen, if not --redis-listen.
	redisFlag string

	// AuditLog is off if its Path is empty.
	AuditLog audit.File

	// Log may be nil, for none.
	Log *slog.Logger
	// LogDropped counts the lines that Log has lost. It may be nil.
	LogDropped func() uint64
	// Wall and DiskFault are for tests: see raft.Config. No flag sets them.
	Wall      func() time.Time
	DiskFault func() error
}

func (c *Config) setDefaults() {
	c.Name = cmp.Or(c.Name, DefaultName)
	c.Listen = cmp.Or(c.Listen, addressIn(c.Peers, c.Name), loopback(DefaultPort))
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, DefaultElectionTimeout)
	c.MaxClaims = cmp.Or(c.MaxClaims, DefaultMaxClaims)
	c.MaxConnections = cmp.Or(c.MaxConnections, DefaultMaxConnections)
	c.MaxWaits = cmp.Or(c.MaxWaits, DefaultMaxWaits)
	c.SnapshotEntries = cmp.Or(c.SnapshotEntries, DefaultSnapshotEntries)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	if c.Wall == nil {
		c.Wall = time.Now
	}
}

// Check says what is wrong with the flags themselves. It opens nothing.
func (c Config) Check() error {
	c.setDefaults()
	if err := raft.CheckName(c.Name); err != nil {
		return fmt.Errorf("--name %w", err)
	}
	_, _, listenErr := net.SplitHostPort(c.Listen)
	switch {
	case len(c.Peers) > 0 && addressIn(c.Peers, c.Name) == "":
		return fmt.Errorf("--peers does not list this node, %s: add it, or change --name", c.Name)
	case listenErr != nil:
		return fmt.Errorf("--listen must be HOST:PORT, such as 127.0.0.1:7400, not %q", c.Listen)
	case c.DataDir == "":
		return errors.New("--data-dir must name a folder")
	case (c.TLSCert == "") != (c.TLSKey == ""), c.CAFile != "" && c.TLSCert == "":
		return errors.New("TLS needs both --tls-cert and --tls-key")
	case c.TLSMode != TLSRequire && c.TLSCert == "":
		return errors.New("--tls-mode needs --tls-cert and --tls-key")
	case slices.ContainsFunc(c.AllowedHosts, func(host string) bool { return strings.ContainsAny(host, "/*") }):
		return fmt.Errorf("--allowed-hosts takes exact host names, such as picket.example.com, not %q", c.AllowedHosts)
	case c.TokenFloor > maxTokenFloor:
		return fmt.Errorf("--token-floor must be at most %d, since tokens stay below 2^53", uint64(maxTokenFloor))
	case c.HoldOff > 2*api.MaxDuration:
		return errors.New("--hold-off must be at most 14 days; no lease is longer than 7")
	case c.ElectionTimeout < minElectionTimeout || c.ElectionTimeout > maxElectionTimeout:
		return fmt.Errorf("--election-timeout must be from %v to %v, not %v", minElectionTimeout, maxElectionTimeout, c.ElectionTimeout)
	case c.AuditLog.Path != "" && (c.AuditLog.MaxMiB < 1 || c.AuditLog.MaxMiB > maxAuditMiB):
		return fmt.Errorf("--audit-log-max-mib must be from 1 to %d", maxAuditMiB)
	case c.AuditLog.Backups < 0:
		return errors.New("--audit-log-backups must be 0 or more")
	case c.MaxConnections < minConnections:
		return fmt.Errorf("--max-connections must be at least %d", minConnections)
	case c.MaxClaims < 0 || c.MaxWaits < 0 || c.MaxStateBytes < 0:
		return errors.New("--max-claims, --max-waits and --max-state-bytes must be positive")
	}
	return c.checkRedis()
}

func addressIn(peers []Peer, name string) string {
	if i := slices.IndexFunc(peers, func(p Peer) bool { return p.Name == name }); i >= 0 {
		return peers[i].Address
	}
	return ""
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
