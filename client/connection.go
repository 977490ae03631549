package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// pingAfter is the silence after which HTTP/2 pings a connection. That finds
	// one connection that a NAT has dropped; the monitor finds a dead node sooner.
	pingAfter = 5 * time.Second

	maxHeaderBytes = 64 << 10

	// These bound the idle sockets of HTTP/1.1.
	maxIdleSockets = 64
	maxSocketIdle  = 30 * time.Second
)

var errNoHTTP2 = errors.New("the server does not offer HTTP/2")

// connection carries one track of a link. It is one socket with HTTP/2, and a
// pool of them with HTTP/1.1. It dials at its first request.
type connection struct {
	link         *link
	track        track
	http1        bool
	roots        *x509.CertPool // from Config.CAFile, or nil
	firstAddress uint32
	transport    *http.Transport
	ctx          context.Context // ending it closes the sockets
	close        context.CancelFunc
	// users counts the open requests, and the link until it replaces the
	// connection. link.mu guards it.
	users int

	dialled  atomic.Bool
	lastRead atomic.Int64 // an instant, or zero if nothing has arrived
	notHTTP2 atomic.Bool  // the first bytes to arrive were not HTTP/2's
	replied  atomic.Bool
	// socketReplied is like replied, but starts again when the transport redials.
	socketReplied atomic.Bool
}

func (l *link) newConnection(t track, firstAddress uint32, roots *x509.CertPool) *connection {
	c := &connection{link: l, track: t, http1: l.endpoint.http1.Load(), roots: roots, firstAddress: firstAddress, users: 1}
	c.ctx, c.close = context.WithCancel(l.ctx)
	c.transport = &http.Transport{
		Protocols:              new(http.Protocols),
		Proxy:                  httpsProxy,
		DialContext:            c.dial,
		TLSClientConfig:        cmp.Or(l.router.cfg.TLS.Clone(), &tls.Config{}),
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	if roots != nil {
		c.transport.TLSClientConfig.RootCAs = roots
	}
	if c.http1 {
		c.transport.Protocols.SetHTTP1(true)
		c.transport.TLSClientConfig.NextProtos = []string{"http/1.1"}
		c.transport.MaxIdleConnsPerHost, c.transport.IdleConnTimeout = maxIdleSockets, maxSocketIdle
	} else {
		c.useHTTP2()
	}
	return c
}

func (c *connection) secure() bool { return strings.HasPrefix(c.link.endpoint.url, "https:") }

// useHTTP2 limits the transport to one socket, which a burst of requests then
// shares. HTTP/1.1 would queue them behind each other on that socket, so a TLS
// handshake that settles on it is refused, and the link falls back.
func (c *connection) useHTTP2() {
	t := c.transport
	t.MaxConnsPerHost, t.HTTP2 = 1, &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingAfter}
	if !c.secure() {
		t.Protocols.SetUnencryptedHTTP2(true)
		return
	}
	t.Protocols.SetHTTP2(true)
	t.Protocols.SetHTTP1(true)
	verify := t.TLSClientConfig.VerifyConnection
	t.TLSClientConfig.VerifyConnection = func(state tls.ConnectionState) error {
		switch {
		case state.NegotiatedProtocol != "h2":
			return errNoHTTP2
		case verify != nil:
			return verify(state)
		}
		return nil
	}
}

// switchProtocol judges whether a failed request shows that the endpoint speaks
// the other version of HTTP, and records that. It reports whether the request
// may be sent again at once.
func (c *connection) switchProtocol(method string, err error) (resend bool) {
	ep := c.link.endpoint
	switch {
	case !c.dialled.Load() || c.replied.Load() || untrusted(err):
	case c.http1:
		ep.http1.Store(false)
	case c.notHTTP2.Load() || errors.Is(err, errNoHTTP2):
		ep.http1.Store(true)
		return true
	case !c.secure() && c.lastRead.Load() == 0 && !ep.spokeHTTP2.Load():
		// Some HTTP/1.1 servers close the socket on HTTP/2's preface.
		ep.http1.Store(true)
		return method == http.MethodGet
	}
	return false
}

func (c *connection) dial(_ context.Context, _, address string) (net.Conn, error) {
	conn, err := c.link.router.dialFrom(c.ctx, address, c.firstAddress)
	if err != nil {
		return nil, err
	}
	c.dialled.Store(true)
	c.socketReplied.Store(false)
	c.link.connected.Store(true)
	return &socket{conn, c, context.AfterFunc(c.ctx, func() { conn.Close() })}, nil
}

// socket closes with its connection, and tells it when bytes arrive.
type socket struct {
	net.Conn
	owner  *connection
	detach func() bool
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if c := s.owner; n > 0 {
		at := int64(c.link.router.now())
		c.link.lastRead.Store(at)
		// An HTTP/2 server begins with a short SETTINGS frame, so its first byte is zero.
		if c.lastRead.Swap(at) == 0 && p[0] != 0 && !c.http1 && !c.secure() {
			c.notHTTP2.Store(true)
		}
	}
	return n, err
}

func (s *socket) Close() error {
	s.detach()
	return s.Conn.Close()
}
