package fenceproxy

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
)

// forwarder sends an admitted request upstream, and returns only when the
// upstream has finished its reply, has failed, or has run out of time.
type forwarder struct {
	upstream  *url.URL
	timeout   time.Duration
	transport *http.Transport
	log       *slog.Logger
}

func newForwarder(config Config) *forwarder {
	return &forwarder{
		upstream: config.Upstream,
		timeout:  config.UpstreamTimeout,
		log:      config.Log,
		// No proxy from the environment, and no compression of its own. Idle
		// connections are closed sooner than most servers close them, because a
		// write sent on a connection that is closing has an unknown outcome.
		transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Second},
	}
}

func (f *forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Invariant: the next request under this lock starts only after this one has
	// ended upstream, or timed out. Closing the connection would not stop the
	// upstream's work, so the caller's cancellation is ignored.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), f.timeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	proxy := httputil.ReverseProxy{
		Rewrite:   f.rewrite,
		Transport: f.transport,
		ErrorLog:  slog.NewLogLogger(f.log.Handler(), slog.LevelError),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if !connected.Load() {
				f.log.Error("cannot reach the upstream", "error", err)
				refuse(w, http.StatusServiceUnavailable, api.CodeUnavailable, "the upstream is out of reach, so nothing was done")
				return
			}
			f.log.Error("the upstream gave no answer, and may still be working: the fence cannot order this request",
				"method", r.Method, "path", r.URL.Path, "upstream-timeout", f.timeout, "error", err)
			refuse(w, http.StatusGatewayTimeout, api.CodeOutcomeUnknown, "the upstream gave no answer: the request may have taken effect, or may yet")
		},
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

func (f *forwarder) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops what it cannot parse
	r.SetURL(f.upstream)
	if hops := r.In.Header["X-Forwarded-For"]; len(hops) > 0 {
		r.Out.Header["X-Forwarded-For"] = hops
	}
	r.SetXForwarded()
	r.Out.Header.Del("Expect") // the body is already here
	// An upgraded connection would carry work that no fence sees. Without
	// these, the upstream answers as plain HTTP.
	r.Out.Header.Del("Upgrade")
	r.Out.Header.Del("Connection")
}

func refuse(w http.ResponseWriter, status int, code api.Code, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(api.ErrorReply{Error: &api.Error{Code: code, Message: message}}) // fails only if the caller has gone
}
