// Package httpapi is a node's HTTP front. It decodes requests, hands them to the
// lock service, and encodes the answers as JSON, as lines of a batch, or as
// server-sent events.
//
// Authorization, retries and forwarding belong to the service, and so hold for
// every front. This package keeps what is particular to HTTP: routes, which come
// from the service's table of calls; strict decoding (decode.go); the Host and
// Origin checks that protect a node from web pages (browsers.go); and limits on
// connections, requests and memory, which keys share (connections.go,
// requests.go, memory.go). It also serves the dashboard, and hands
// peers' connections to package raft.
//
// Programs that take locks use package client. What this package exports keeps
// working in later releases.
package httpapi

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/picketlock/picket/internal/connlimit"
	"github.com/picketlock/picket/internal/forward"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/internal/share"
	"github.com/picketlock/picket/raft"
)

const (
	nodeHeader    = "Picket-Node"
	leaderHeader  = "Picket-Leader"
	clusterHeader = forward.ClusterHeader

	// readTimeout covers a request's headers and body. It does not cut a wait.
	readTimeout  = 10 * time.Second
	writeTimeout = time.Minute // for each write, not for the whole reply
	idleTimeout  = 2 * time.Minute
	maxStreams   = 20_000
	// minRequests is room for HTTP/2 requests however low the flags are.
	minRequests = 2000
	maxHeader   = 32 << 10
	// waitGrace is how long a stopping node lets waits go on, so that an acquire
	// of a free lock still gets its grant.
	waitGrace = 200 * time.Millisecond
)

// Config describes a node's HTTP interface.
type Config struct {
	Node *raft.Node
	// Keys is nil if keys are off. It is used only without Service.
	Keys *keys.Ring
	// DialLeader opens a connection for HTTP/2, and TLS says of which kind. They
	// are used only without Service.
	DialLeader func(ctx context.Context, to raft.Peer) (net.Conn, error)
	TLS        bool
	// Hosts are the names that the node answers to without keys.
	// Exposed says that it listens beyond loopback. See checkHost.
	Hosts   []string
	Exposed bool

	MaxConnections int
	// MaxWaits, with MaxConnections, bounds the HTTP/2 requests in progress. Without
	// Service it also bounds the waits.
	MaxWaits int
	// Memory is the process's limit in bytes, or zero if it has none.
	Memory  int64
	Metrics *prometheus.Registry
	Log     *slog.Logger

	// Service answers the calls. If it is nil, New makes one for Node.
	Service *service.Service
	// Connections, if set, is the limiter of MaxConnections that other fronts share.
	Connections *connlimit.Limiter
}

// Server serves one node.
type Server struct {
	config  Config
	node    *raft.Node
	service *service.Service
	http    *http.Server
	router  *mux.Router
	origins http.CrossOriginProtection

	connections       *connlimit.Limiter
	requests          *share.Pool
	anonymousRequests *semaphore.Weighted
	memory            memory
}

// New returns a server that is ready for Serve.
func New(config Config) *Server {
	if config.Service == nil {
		config.Service = serviceFromConfig(config)
	}
	if config.Connections == nil {
		config.Connections = connlimit.NewShared(config.MaxConnections)
	}
	s := &Server{
		config: config, node: config.Node, service: config.Service,
		connections:       config.Connections,
		requests:          share.NewPool(config.MaxConnections + config.MaxWaits + minRequests),
		anonymousRequests: semaphore.NewWeighted(maxAnonymous),
		memory:            newMemory(config.Memory),
	}
	config.Metrics.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "picket_connections", Help: "Open connections of clients."},
		func() float64 { return float64(s.connections.Count()) }))
	s.router = s.newRouter()

	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	s.http = &http.Server{
		Handler: http.HandlerFunc(s.serveHTTP), Protocols: &protocols,
		ReadTimeout: readTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, WriteByteTimeout: writeTimeout,
			MaxReceiveBufferPerConnection: 4 << 20, SendPingTimeout: 15 * time.Second,
		},
		ConnState: s.connections.Track, ConnContext: s.withConn,
		ErrorLog: slog.NewLogLogger(serverLog{config.Log.Handler()}, slog.LevelError),
	}
	return s
}

// serverLog lowers net/http's messages about misbehaving clients to debug level.
type serverLog struct{ slog.Handler }

func (l serverLog) Handle(ctx context.Context, r slog.Record) error {
	if !strings.Contains(r.Message, "panic serving") && !strings.Contains(r.Message, "Accept error") {
		r.Level = slog.LevelDebug
	}
	if !l.Enabled(ctx, r.Level) {
		return nil
	}
	return l.Handler.Handle(ctx, r)
}

// Serve answers on the listener until Close.
func (s *Server) Serve(l net.Listener) error { return s.http.Serve(l) }

// Close lets calls finish until ctx ends. Those that wait are told to go to
// another node.
func (s *Server) Close(ctx context.Context) {
	defer s.service.EndWaits()
	defer time.AfterFunc(waitGrace, func() {
		s.service.EndWaits()
		s.connections.CloseUnused()
	}).Stop()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h[nodeHeader] = []string{s.node.Name()}
	h["X-Content-Type-Options"] = []string{"nosniff"}
	s.setClusterHeaders(w)
	if err := cmp.Or(s.checkOrigin(r), s.checkCluster(r)); err != nil {
		s.refuseAnonymous(w, r, err)
		return
	}
	s.router.ServeHTTP(w, r)
}

// setClusterHeaders names the cluster, and the leader so that a client can go
// straight there next time. Both can change while a request is held.
func (s *Server) setClusterHeaders(w http.ResponseWriter) {
	if cluster := s.node.Cluster(); cluster != "" {
		w.Header()[clusterHeader] = []string{cluster}
	}
	if leader := s.node.View().Leader.Name; leader != "" {
		w.Header()[leaderHeader] = []string{leader}
	}
}
