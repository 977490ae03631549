package fenceproxy

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
)

const (
	// connectTimeout bounds a dial and a TLS handshake, which net/http lets outlive
	// the request that began them.
	connectTimeout         = 10 * time.Second
	maxUpstreamHeaderBytes = 256 << 10
)

var (
	errNoResend = errors.New("the connection broke, and a write is never sent twice")
	errUpgrade  = errors.New("the upstream switched protocols unasked")
)

// forwarder sends an admitted request upstream, and returns only when the
// upstream has finished its reply, has failed, or has run out of time.
type forwarder struct {
	upstream  *url.URL
	timeout   time.Duration
	transport *http.Transport
	log       *slog.Logger
}

// upstreamConn is set, in a request's context, once the request has been given a
// connection. From then on the upstream may have received it.
type upstreamConn struct{ atomic.Pointer[netip.Addr] }

type upstreamConnKey struct{}

func newForwarder(config Config) *forwarder {
	// Only HTTP/1: Go's HTTP/2 client resends requests without asking refuseResend.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &forwarder{
		upstream: config.Upstream,
		timeout:  config.UpstreamTimeout,
		log:      config.Log,
		transport: &http.Transport{
			Protocols:              &protocols,
			Proxy:                  refuseResend,
			DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout:    connectTimeout,
			MaxResponseHeaderBytes: maxUpstreamHeaderBytes,
			DisableCompression:     true,
			MaxIdleConnsPerHost:    64,
			// Idle connections are closed sooner than most servers close them, because
			// a write sent on a connection that is closing has an unknown outcome.
			IdleConnTimeout: time.Second,
		},
	}
}

// refuseResend is the transport's Proxy function, and names no proxy. It is the one
// hook that the transport calls before each attempt and that can stop the attempt.
//
// Invariant: a write is sent at most once. When a reused connection breaks,
// net/http resends what it takes to be idempotent: OPTIONS, TRACE, and any request
// with an Idempotency-Key or X-Idempotency-Key header. The caller would see
// success, while the first copy could still land after the next holder's write.
func refuseResend(r *http.Request) (*url.URL, error) {
	conn := r.Context().Value(upstreamConnKey{}).(*upstreamConn)
	if conn.Load() != nil && r.Method != http.MethodGet && r.Method != http.MethodHead {
		return nil, errNoResend
	}
	return nil, nil
}

func (f *forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Invariant: the next request under this lock starts only after this one has
	// ended upstream, or timed out. Closing the connection would not stop the
	// upstream's work, so the caller's cancellation is ignored.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), f.timeout)
	defer cancel()
	conn := new(upstreamConn)
	ctx = context.WithValue(ctx, upstreamConnKey{}, conn)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		remote, _ := netip.ParseAddrPort(info.Conn.RemoteAddr().String())
		conn.Store(new(remote.Addr()))
	}})
	proxy := httputil.ReverseProxy{
		Rewrite:   f.rewrite,
		Transport: f.transport,
		ErrorLog:  slog.NewLogLogger(f.log.Handler(), slog.LevelError),
		ModifyResponse: func(reply *http.Response) error {
			if reply.StatusCode == http.StatusSwitchingProtocols {
				return errUpgrade
			}
			return linkRewriter{upstream: f.upstream, address: *conn.Load(), request: r}.rewriteHeaders(reply)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { f.fail(w, r, conn.Load() != nil, err) },
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

func (f *forwarder) fail(w http.ResponseWriter, r *http.Request, connected bool, err error) {
	switch {
	case !connected:
		f.log.Error("cannot reach the upstream", "error", err)
		refuse(w, http.StatusServiceUnavailable, api.CodeUnavailable, "the upstream is out of reach, so nothing was done")
	case errors.Is(err, errOutsideBase):
		f.log.Error("withheld a redirect; give --upstream a shorter path", "method", r.Method, "path", r.URL.Path, "error", err)
		refuse(w, http.StatusBadGateway, api.CodeOutcomeUnknown, err.Error())
	default:
		f.log.Error("the upstream gave no answer, and may still be working: the fence cannot order this request",
			"method", r.Method, "path", r.URL.Path, "upstream-timeout", f.timeout, "error", err)
		refuse(w, http.StatusGatewayTimeout, api.CodeOutcomeUnknown, "the upstream gave no answer: the request may have taken effect, or may yet")
	}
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
