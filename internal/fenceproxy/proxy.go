// Package fenceproxy is "picket fence": a reverse proxy that puts a durable
// fence in front of an HTTP service that knows nothing of tokens.
package fenceproxy

import (
	"context"
	"errors"
	"fmt"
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
)

const (
	fenceFile     = "fences.db"
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// drainTimeout is how long callers get to finish at a shutdown. Requests
	// that are already upstream get all of UpstreamTimeout regardless.
	drainTimeout = 10 * time.Second
)

// Config describes a proxy. Every field but Validator is required.
type Config struct {
	Listen   string
	Upstream *url.URL
	DataDir  string
	Routes   Routes
	// UpstreamTimeout is how long one request may block the others under its lock.
	UpstreamTimeout time.Duration
	// MaxBody and Validator are those of fencing.HTTPConfig.
	MaxBody   int64
	Validator fencing.Validator
	Log       *slog.Logger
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
	if err := os.MkdirAll(config.DataDir, 0o700); err != nil {
		return fmt.Errorf("--data-dir: %w", err)
	}
	guard, err := fencing.Open(filepath.Join(config.DataDir, fenceFile))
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
	server := &http.Server{
		Handler:           newHandler(config, guard, forward),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	config.Log.Info("fencing", "listen", listener.Addr().String(), "upstream", config.Upstream.String(),
		"lock", config.Routes.lock, "validate", config.Validator != nil)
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

type lockKey struct{}

func newHandler(config Config, guard *fencing.Guard, forward http.Handler) http.Handler {
	fenced := guard.Middleware(fencing.HTTPConfig{
		Lock:      func(r *http.Request) string { return r.Context().Value(lockKey{}).(string) },
		Validator: config.Validator,
		MaxBody:   config.MaxBody,
		Log:       config.Log,
	})(forward)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch lock, err := config.Routes.lockFor(r.URL); {
		case r.Method == http.MethodConnect:
			refuse(w, http.StatusMethodNotAllowed, api.CodeMethodNotAllowed, "a tunnel cannot be fenced")
		case errors.Is(err, errNoRoute):
			refuse(w, http.StatusNotFound, api.CodeNotFound, err.Error())
		case err != nil:
			refuse(w, http.StatusBadRequest, api.CodeInvalid, err.Error())
		default:
			fenced.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), lockKey{}, lock)))
		}
	})
}
