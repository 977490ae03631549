// Package fenceproxy is "picket fence": a reverse proxy that puts a durable
// fence in front of an HTTP service that knows nothing of tokens.
package fenceproxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/certs"
	"github.com/picketlock/picket/internal/connlimit"
	"github.com/picketlock/picket/internal/durable"
)

const (
	fenceFile      = "fences.db"
	headerTimeout  = 10 * time.Second // also bounds a TLS handshake
	maxHeaderBytes = 64 << 10
	// refusalTimeout bounds a request that is refused before the middleware, which
	// has its own deadlines.
	refusalTimeout = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	// drainTimeout is how long callers get to finish at a shutdown. Requests
	// that are already upstream get all of UpstreamTimeout regardless.
	drainTimeout = 10 * time.Second
)

// DefaultMaxConnections is the default of --max-connections.
const DefaultMaxConnections = 4096

// Config describes a proxy. The fields from MaxBody to OnHangup are optional.
type Config struct {
	Listen   string
	Upstream *url.URL
	DataDir  string
	Routes   Routes
	// UpstreamTimeout is how long one request may block the others under its lock.
	UpstreamTimeout time.Duration
	// MaxBody, MaxBuffered and Validator are those of fencing.HTTPConfig.
	MaxBody, MaxBuffered int64
	Validator            fencing.Validator
	// TLSCert and TLSKey are PEM files, which are read again when they change.
	TLSCert, TLSKey string
	// MaxConnections bounds callers' connections. Zero means DefaultMaxConnections.
	MaxConnections int
	// OnHangup is that of daemon.Signals.
	OnHangup func(reload func()) (stop func())
	Log      *slog.Logger
}

// ParseUpstream reads the value of --upstream. HOST:PORT means http.
func ParseUpstream(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("--upstream wants an http or https URL with no user, query or fragment, such as http://127.0.0.1:8080")
	}
	return u, nil
}

// Run serves until ctx ends, then lets the admitted requests finish.
func Run(ctx context.Context, config Config) (err error) {
	var certificate *certs.Source
	if config.TLSCert != "" || config.TLSKey != "" {
		if certificate, err = certs.Load(config.TLSCert, config.TLSKey, "", config.Log); err != nil {
			return err
		}
	}
	if config.OnHangup != nil {
		defer config.OnHangup(func() {
			if certificate != nil {
				certificate.Reload()
			}
			config.Log.Info("read the files again, at SIGHUP")
		})()
	}
	guard, err := openGuard(config)
	if err != nil {
		return err
	}
	forward := newForwarder(config)
	defer forward.transport.CloseIdleConnections()
	defer func() { err = errors.Join(err, guard.Close()) }()
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if certificate != nil {
		// HTTP/2 is not offered. With one request to a connection, the limit on
		// connections bounds the requests too.
		listener = tls.NewListener(listener, certificate.Server())
	}
	server := newServer(config, guard, forward)
	defer server.Close()
	config.Log.Info("fencing", "listen", listener.Addr().String(), "upstream", config.Upstream.String(),
		"lock", config.Routes.lock, "validate", config.Validator != nil, "tls", certificate != nil)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	config.Log.Info("stopping once the admitted requests have finished")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	_ = server.Shutdown(drain) // the deferred Close ends callers that are still there
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func openGuard(config Config) (*fencing.Guard, error) {
	if err := makeDir(config.DataDir); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	path := filepath.Join(config.DataDir, fenceFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		config.Log.Warn("starting with no fences; unless this is the first start, stop and check --data-dir", "file", path)
	}
	return fencing.Open(path)
}

// makeDir is os.MkdirAll, made durable: a folder lost in a power cut would take
// its fences with it.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(dir))
	if parent != dir {
		if err := makeDir(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return durable.SyncDir(parent)
}

func newServer(config Config, guard *fencing.Guard, forward http.Handler) *http.Server {
	limiter := connlimit.New(cmp.Or(config.MaxConnections, DefaultMaxConnections))
	// Until a request is forwarded it has had no effect, so at the limit its
	// connection can give way to a new one.
	handler := newHandler(config, guard, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Context().Value(forwardingKey{}).(func())()
		forward.ServeHTTP(w, r)
	}))
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), forwardingKey{}, limiter.WhileReading(r))))
		}),
		ConnState:         limiter.Track,
		ConnContext:       connlimit.WithConn,
		ReadHeaderTimeout: headerTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		IdleTimeout:       idleTimeout,
		// net/http would answer "OPTIONS *" itself, and read its body with no deadline.
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn),
	}
	server.RegisterOnShutdown(limiter.CloseUnused)
	return server
}

type (
	lockKey       struct{}
	forwardingKey struct{}
)

func newHandler(config Config, guard *fencing.Guard, forward http.Handler) http.Handler {
	fenced := guard.Middleware(fencing.HTTPConfig{
		Lock:        func(r *http.Request) string { return r.Context().Value(lockKey{}).(string) },
		Validator:   config.Validator,
		MaxBody:     config.MaxBody,
		MaxBuffered: config.MaxBuffered,
		Log:         config.Log,
	})(forward)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lock, err := config.Routes.lockFor(r.URL)
		if err == nil && r.Method != http.MethodConnect {
			fenced.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), lockKey{}, lock)))
			return
		}
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now().Add(refusalTimeout)) // net/http reads the body before it replies
		_ = control.SetWriteDeadline(time.Now().Add(2 * refusalTimeout))
		switch {
		case r.Method == http.MethodConnect:
			refuse(w, http.StatusMethodNotAllowed, api.CodeMethodNotAllowed, "a tunnel cannot be fenced")
		case errors.Is(err, errNoRoute):
			refuse(w, http.StatusNotFound, api.CodeNotFound, err.Error())
		default:
			refuse(w, http.StatusBadRequest, api.CodeInvalid, err.Error())
		}
	})
}
