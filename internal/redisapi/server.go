package redisapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/internal/connlimit"
	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/internal/share"
)

var (
	// Beside maxBatchBytes, the largest command stays within service.MaxRedisBatchBytes.
	commandLimits = resp.Limits{Bytes: 512 << 10, Arguments: 16 << 10}
	// anonymousLimits hold until AUTH, and need no more than the first buffer.
	anonymousLimits = resp.Limits{Bytes: resp.BufferBytes, Arguments: 16}
)

const (
	// readTimeout is the time to send the rest of a command, and to authenticate.
	readTimeout = 10 * time.Second
	// writeTimeout is how long a client may take no part of its unread replies.
	writeTimeout = time.Minute
	acceptPause  = 50 * time.Millisecond

	// Large commands, and unread replies, each have this part of the process's memory.
	memoryPerPool = 32
	maxPool       = 128 << 20
)

// Config describes a node's Redis front.
type Config struct {
	Service *service.Service
	// Name is the node's.
	Name string
	// Secure wraps a connection in TLS, if that is on.
	Secure func(net.Conn) net.Conn
	// Connections is shared with the HTTP front.
	Connections *connlimit.Limiter
	// Memory is the process's limit in bytes, or zero if it has none.
	Memory  int64
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Server serves one node's Redis clients.
type Server struct {
	config  Config
	backend backend
	// input has the large buffers of commands, and unread the backlogs of replies.
	input, unread *share.Pool
	pauses        pauseDetector
	masterNames   masterNames

	commands    prometheus.Counter
	disconnects *prometheus.CounterVec

	stopping context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu     sync.Mutex
	conns  map[*conn]struct{}
	lastID int64
}

// New returns a server that is ready for Serve, and registers its metrics.
func New(config Config) *Server { return newServer(config, config.Service) }

func newServer(config Config, backend backend) *Server {
	pool := int(min(cmp.Or(config.Memory/memoryPerPool, maxPool), maxPool))
	s := &Server{
		config: config, backend: backend, input: share.NewPool(pool), unread: share.NewPool(pool), conns: map[*conn]struct{}{},
		commands: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "picket_redis_commands_total", Help: "Redis commands that clients sent to this node.",
		}),
		disconnects: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "picket_redis_disconnects_total", Help: "Redis connections that this node closed, by reason.",
		}, []string{"reason"}),
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.pauses.origin = time.Now()
	s.disconnects.WithLabelValues(noQuorum.reason) // start at zero, so that rate() sees the first increase
	config.Metrics.MustRegister(s.commands, s.disconnects, prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "picket_redis_connections", Help: "Open connections of Redis clients."},
		func() float64 { return float64(s.connCount()) }))
	return s
}

// Serve answers on the listener until Close, and then closes it.
func (s *Server) Serve(l net.Listener) {
	var monitoring sync.WaitGroup
	defer monitoring.Wait()
	monitoring.Go(s.monitor)
	context.AfterFunc(s.stopping, func() { l.Close() })
	for {
		accepted, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.config.Log.Error("cannot accept a Redis connection", "error", err)
			time.Sleep(acceptPause)
		default:
			s.serveConn(accepted)
		}
	}
}

func (s *Server) serveConn(accepted net.Conn) {
	waking := s.justResumed()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		accepted.Close()
		return
	}
	s.lastID++
	c := newConn(s, accepted, s.lastID)
	if waking {
		c.dismiss(paused) // it may have waited in the kernel's queue throughout
	}
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
	})
}

func (s *Server) connCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

func (s *Server) openConns() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

// Close lets batches in progress finish until ctx ends, tells later commands to go
// to another node, and closes every connection.
func (s *Server) Close(ctx context.Context) {
	s.stop()
	conns := s.openConns()
	for _, c := range conns {
		c.dismiss(stopping)
	}
	closed := make(chan struct{})
	go func() {
		s.running.Wait()
		close(closed)
	}()
	select {
	case <-closed:
		return
	case <-ctx.Done():
	}
	for _, c := range conns {
		c.cancel() // its batch is answered as unknown
	}
	defer time.AfterFunc(dismissGrace, func() {
		for _, c := range conns {
			c.socket.Close()
		}
	}).Stop()
	<-closed
}
