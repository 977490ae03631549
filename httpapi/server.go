// Package httpapi is a node's HTTP interface: routes, keys, limits, and the
// forwarding that lets any node answer.
//
// It is the server's own, and not meant for other programs.
package httpapi

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/raft"
)

const (
	nodeHeader    = "Picket-Node"
	leaderHeader  = "Picket-Leader"
	clusterHeader = "Picket-Cluster"

	// readTimeout covers a request's headers and body. It does not cut a wait.
	readTimeout  = 10 * time.Second
	writeTimeout = time.Minute // for each write, not for the whole reply
	idleTimeout  = 2 * time.Minute
	maxStreams   = 20_000
	maxHeader    = 32 << 10
	// waitGrace lets a call that may wait, but need not, finish on a node that
	// is stopping.
	waitGrace = 200 * time.Millisecond
)

// Config describes a node's HTTP interface.
type Config struct {
	Node *raft.Node
	// Keys is nil if keys are off.
	Keys *keys.Ring
	// DialLeader opens a connection for HTTP/2, and TLS says of which kind.
	DialLeader func(ctx context.Context, to raft.Peer) (net.Conn, error)
	TLS        bool
	// Hosts are this node's own names. Exposed says that it listens beyond
	// loopback. See checkHost.
	Hosts   []string
	Exposed bool

	MaxConnections int
	MaxWaits       int
	Metrics        *prometheus.Registry
	Log            *slog.Logger
}

// Server serves one node.
type Server struct {
	config         Config
	node           *raft.Node
	http           *http.Server
	router         *mux.Router
	origins        http.CrossOriginProtection
	relay          relay
	metricsHandler http.Handler
	calls          *prometheus.CounterVec

	connections *connections
	// waits counts calls that may wait, and streams. waitingConns counts the
	// connections that they keep open.
	waits, waitingConns, largeBodies slots

	// serving ends when the server stops, and ends every wait.
	serving     context.Context
	stopServing context.CancelFunc
}

// New returns a server that is ready for Serve.
func New(config Config) *Server {
	s := &Server{
		config: config, node: config.Node, relay: relay{dial: config.DialLeader, tls: config.TLS},
		connections:    newConnections(config.MaxConnections),
		metricsHandler: promhttp.HandlerFor(config.Metrics, promhttp.HandlerOpts{}),
	}
	s.waits.limit = int64(config.MaxWaits)
	s.waitingConns.limit = int64(config.MaxConnections * 3 / 4) // the rest are for renewals and peers
	s.largeBodies.limit = maxLargeBodies
	s.serving, s.stopServing = context.WithCancel(context.Background())
	s.registerMetrics()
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
		ConnState: s.connections.track, ConnContext: withConnection,
		ErrorLog: slog.NewLogLogger(serverLog{config.Log.Handler()}, slog.LevelError),
	}
	return s
}

// serverLog keeps what net/http says of bad clients out of the normal log.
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
	defer s.stopServing()
	defer time.AfterFunc(waitGrace, func() {
		s.stopServing()
		s.connections.closeUnused()
	}).Stop()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h[nodeHeader] = []string{s.node.Name()}
	h["X-Content-Type-Options"] = []string{"nosniff"}
	s.setLeaderHeader(w)
	if err := s.origins.Check(r); err != nil {
		writeError(w, forbidden("a web page of another origin may not call this node"))
		return
	}
	s.router.ServeHTTP(w, r)
}

// setLeaderHeader lets a client go straight to the leader next time.
func (s *Server) setLeaderHeader(w http.ResponseWriter) {
	if leader := s.node.View().Leader.Name; leader != "" {
		w.Header()[leaderHeader] = []string{leader}
	}
}

func (s *Server) registerMetrics() {
	s.calls = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "picket_calls_total", Help: "Calls by outcome, which is ok or an error's code. The first node to get a call counts it.",
	}, []string{"call", "outcome"})
	for _, outcome := range []api.Code{"ok", api.CodeBusy, api.CodeOverloaded, api.CodeUnavailable, api.CodeOutcomeUnknown} {
		s.calls.WithLabelValues("acquire", string(outcome)) // so that a rate sees the first
	}
	s.config.Metrics.MustRegister(s.calls,
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "picket_connections", Help: "Open connections of clients."},
			func() float64 { return float64(s.connections.count()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "picket_open_waits", Help: "Calls that may wait, and event streams, open on this node."},
			func() float64 { return float64(s.waits.inUse.Load()) }),
	)
}
