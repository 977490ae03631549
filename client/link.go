package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
)

// pingAfter is the silence after which HTTP/2 pings a connection. That finds
// one connection that a NAT has dropped; the monitor finds a dead node sooner.
const pingAfter = 5 * time.Second

// A track is one of the two HTTP/2 connections to a node. Renewals and probes
// have one to themselves, so that no flood of calls can delay them.
type track int

const (
	callTrack track = iota
	leaseTrack
	tracks
)

// link is the connections to one node. Ending ctx closes them, which fails
// every request in flight.
type link struct {
	env      *environment
	endpoint int // an index of Config.Endpoints
	url      string
	apiKey   string
	ctx      context.Context
	close    context.CancelCauseFunc
	tracks   [tracks]*http.Transport

	connected  atomic.Bool              // while false, the node has been sent nothing
	lastAnswer atomic.Int64             // the instant of the last useful answer
	received   atomic.Int64             // bytes, on either connection
	identity   atomic.Pointer[identity] // from the last reply; never nil
}

// identity is what a node says of itself in each reply.
type identity struct{ node, leader string }

func (id identity) leads() bool { return id.node != "" && id.node == id.leader }

func newLink(ctx context.Context, cfg *Config, env *environment, endpoint int) *link {
	l := &link{env: env, endpoint: endpoint, url: cfg.Endpoints[endpoint], apiKey: cfg.APIKey}
	l.ctx, l.close = context.WithCancelCause(ctx)
	l.identity.Store(&identity{})
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	for i := range l.tracks {
		l.tracks[i] = &http.Transport{
			Protocols:          &protocols,
			DialContext:        l.dial,
			TLSClientConfig:    cfg.TLS.Clone(),
			MaxConnsPerHost:    1,
			DisableCompression: true,
			HTTP2:              &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingAfter},
		}
	}
	return l
}

func (l *link) dial(_ context.Context, network, address string) (net.Conn, error) {
	conn, err := l.env.dial(l.ctx, network, address)
	if err != nil {
		return nil, err
	}
	l.connected.Store(true)
	return &linkConn{conn, l, context.AfterFunc(l.ctx, func() { conn.Close() })}, nil
}

// linkConn is a connection that closes with its link.
type linkConn struct {
	net.Conn
	link   *link
	detach func() bool
}

func (c *linkConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.link.received.Add(int64(n))
	return n, err
}

func (c *linkConn) Close() error {
	c.detach()
	return c.Conn.Close()
}

// request is one HTTP request, to whichever node.
type request struct {
	track  track
	method string
	path   string
	accept string
	body   []byte
}

// send returns the body of a successful reply. A refusal is an *api.Error; any
// other error calls for a failover.
func (l *link) send(ctx context.Context, r request) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, l.url+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	if l.apiKey != "" {
		req.Header.Set("Authorization", "Bearer "+l.apiKey)
	}
	if r.accept != "" {
		req.Header.Set("Accept", r.accept)
	}
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	reply, err := l.tracks[r.track].RoundTrip(req)
	if err != nil {
		return nil, l.explain(err)
	}
	if id := (identity{reply.Header.Get("Picket-Node"), reply.Header.Get("Picket-Leader")}); id != *l.identity.Load() {
		l.identity.Store(&id)
	}
	if reply.StatusCode == http.StatusOK {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	var refusal api.ErrorReply
	if json.NewDecoder(io.LimitReader(reply.Body, api.MaxBodyBytes)).Decode(&refusal) != nil || refusal.Error == nil || refusal.Error.Code == "" {
		return nil, fmt.Errorf("%s answered %s, and not as Picket does", l.url, reply.Status)
	}
	return nil, refusal.Error
}

// fetch sends a request, and decodes its JSON reply.
func fetch[T any](ctx context.Context, l *link, r request) (reply T, err error) {
	body, err := l.send(ctx, r)
	if err != nil {
		return reply, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&reply); err != nil {
		return reply, l.explain(err)
	}
	return reply, nil
}

// explain names the node in a network error or, if the link was closed, says
// why. It never passes on an api.Error: that was some other call's answer.
func (l *link) explain(err error) error {
	cause := context.Cause(l.ctx)
	if cause == nil && l.connected.Load() && l.identity.Load().node == "" && !untrusted(err) {
		return fmt.Errorf("%s: %w (is it a Picket node, and is the choice of http or https right?)", l.url, err)
	}
	if cause == nil {
		return fmt.Errorf("%s: %w", l.url, err)
	}
	if refusal, ok := errors.AsType[*api.Error](cause); ok {
		return fmt.Errorf("%s: %s", l.url, refusal.Message)
	}
	return cause
}

func untrusted(err error) bool { return errors.As(err, new(*tls.CertificateVerificationError)) }

func (l *link) silence() error { return fmt.Errorf("%s does not answer", l.url) }
