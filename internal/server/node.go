package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/picketlock/picket/httpapi"
	"github.com/picketlock/picket/internal/audit"
	"github.com/picketlock/picket/internal/connlimit"
	"github.com/picketlock/picket/internal/forward"
	"github.com/picketlock/picket/internal/redisapi"
	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/internal/version"
	"github.com/picketlock/picket/raft"
)

const (
	transferTimeout = 3 * time.Second
	drainTimeout    = 4 * time.Second
)

// Node is a running node.
type Node struct {
	listener net.Listener
	security security
	raft     *raft.Node
	service  *service.Service
	http     *httpapi.Server
	redis    *redisFront   // nil without --redis-listen
	audit    *audit.Writer // nil without --audit-log

	stop     context.CancelCauseFunc
	stopping context.Context
	done     chan struct{}
	err      error // set before done closes
}

// The causes of an orderly stop.
var (
	errClose = errors.New("closed")
	errLeave = errors.New("leaving")
)

// Start runs a node. It returns once the node listens, which may be before it
// has a cluster or a leader.
func Start(config Config) (*Node, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	config.setDefaults()
	listener, err := listen(config.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w: change --listen", err)
	}
	return start(config, listener)
}

func listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if failure, ok := errors.AsType[*os.SyscallError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return listener, nil
}

// start takes over the listener, even if it fails.
func start(c Config, listener net.Listener) (*Node, error) {
	n := &Node{listener: listener, done: make(chan struct{})}
	if err := n.wire(&c); err != nil {
		listener.Close()
		n.redis.closeListener()
		return nil, err
	}
	n.stopping, n.stop = context.WithCancelCause(context.Background())
	go n.run()
	return n, nil
}

func (n *Node) wire(c *Config) error {
	bound := n.listener.Addr().(*net.TCPAddr)
	exposed := !bound.IP.IsLoopback()
	security, err := loadSecurity(c, exposed)
	if err != nil {
		return err
	}
	if len(c.Peers) == 0 {
		c.Peers = []Peer{{Name: c.Name, Address: bound.String()}}
		if bound.IP.IsUnspecified() {
			c.Peers[0].Address = loopback(bound.Port)
		}
	}
	if n.redis, err = listenRedis(c); err != nil {
		return err
	}
	c.fitMemory()
	registry := newRegistry(c, security)
	n.raft, err = raft.Open(raft.Config{
		Name: c.Name, DataDir: c.DataDir, Peers: c.Peers, Dial: security.dialer(c.Dial, "http/1.1"), Secrets: security.secrets(),
		TokenFloor: c.TokenFloor, HoldOff: c.HoldOff,
		ElectionTimeout: c.ElectionTimeout, MaxClaims: c.MaxClaims, MaxStateBytes: c.MaxStateBytes, SnapshotEntries: c.SnapshotEntries,
		Version: version.String(), Log: c.Log, Metrics: registry, Wall: c.Wall, DiskFault: c.DiskFault,
	})
	if err != nil {
		return err
	}
	if c.AuditLog.Path != "" {
		if n.audit, err = audit.Open(c.AuditLog, c.Log); err != nil {
			return errors.Join(fmt.Errorf("--audit-log: %w", err), n.raft.Close())
		}
		n.audit.Start(n.raft, registry)
	}
	n.security, n.listener = security, security.wrap(n.listener)
	forwarder := forward.New(n.raft, security.dialer(c.Dial, "h2"), security.dialsTLS())
	forwarder.MaxLinks = c.fitOpenFiles()
	c.logMemoryLimits()
	n.service = service.New(service.Config{
		Node: service.RaftNode(n.raft), Forwarder: forwarder,
		Keys: security.keys, MaxWaits: c.MaxWaits, Metrics: registry, Log: c.Log, RedisAddress: c.RedisAdvertise,
	})
	connections := connlimit.NewShared(c.MaxConnections)
	if n.redis != nil {
		n.redis.Server = redisapi.New(redisapi.Config{
			Service: n.service, Name: c.Name, Secure: security.secureRedis(), Connections: connections, Memory: c.Memory, Metrics: registry, Log: c.Log,
		})
	}
	n.http = httpapi.New(httpapi.Config{
		Node: n.raft, Service: n.service, Connections: connections,
		Hosts: append([]string{c.Listen, addressIn(c.Peers, c.Name)}, c.AllowedHosts...), Exposed: exposed,
		MaxConnections: c.MaxConnections, MaxWaits: c.MaxWaits, Memory: c.Memory, Metrics: registry, Log: c.Log,
	})
	return nil
}

func newRegistry(c *Config, security security) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	liveHeap := collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)}
	registry.MustRegister(
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(liveHeap)),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	if security.certs != nil {
		registry.MustRegister(prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "picket_tls_cert_expiry_timestamp_seconds", Help: "When the certificate in use ends, in Unix time."},
			func() float64 { return float64(security.certs.Expiry().Unix()) }))
	}
	if dropped := c.LogDropped; dropped != nil {
		registry.MustRegister(prometheus.NewCounterFunc(
			prometheus.CounterOpts{Name: "picket_log_lines_dropped_total", Help: "Log lines that were lost because the log's reader was stalled or gone."},
			func() float64 { return float64(dropped()) }))
	}
	return registry
}

// run serves until the node is told to stop, or fails.
func (n *Node) run() {
	defer close(n.done)
	if n.audit != nil {
		defer n.audit.Close() // after the last entry has applied
	}
	var serving sync.WaitGroup
	serving.Go(func() { n.service.Observe(n.stopping) })
	serving.Go(func() {
		if err := n.http.Serve(n.listener); !errors.Is(err, http.ErrServerClosed) {
			n.stop(err)
		}
	})
	if n.redis != nil {
		serving.Go(func() { n.redis.Serve(n.redis.listener) })
	}
	select {
	case <-n.raft.Done():
		n.stop(n.raft.Err())
	case <-n.stopping.Done():
	}
	cause := context.Cause(n.stopping)
	drain := drainTimeout / 8 // enough to tell waiters to go elsewhere
	if errors.Is(cause, errLeave) {
		ctx, cancel := context.WithTimeout(context.Background(), transferTimeout)
		defer cancel()
		n.raft.Leave(ctx)
		drain = drainTimeout
	}
	// Raft runs on meanwhile, so calls in progress still reach the leader.
	ctx, cancel := context.WithTimeout(context.Background(), drain)
	defer cancel()
	if n.redis != nil {
		serving.Go(func() { n.redis.Close(ctx) })
	}
	n.http.Close(ctx)
	serving.Wait()
	if n.err = n.raft.Close(); !errors.Is(cause, errLeave) && !errors.Is(cause, errClose) {
		n.err = cause
	}
}

// Addr returns the HOST:PORT on which the node listens.
func (n *Node) Addr() string { return n.listener.Addr().String() }

// Reload reads the node's keys, certificates and cluster secret again. A file
// that has turned bad is logged, and its last good contents stay in use.
func (n *Node) Reload() { n.security.reload() }

// Ready reports whether the node has caught up with a leader.
func (n *Node) Ready() bool { return n.raft.Ready() }

// Done closes when the node has stopped, by itself or not.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err says why the node failed. It is nil until Done closes.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

// Leave transfers leadership, lets calls finish, and stops the node.
func (n *Node) Leave() error { return n.stopFor(errLeave) }

// Close stops the node with no leadership transfer. It may be called more than once.
func (n *Node) Close() error { return n.stopFor(errClose) }

func (n *Node) stopFor(cause error) error {
	n.stop(cause)
	<-n.done
	return n.err
}
