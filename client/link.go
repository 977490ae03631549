package client

import (
	"context"
	"crypto/x509"
	"sync"
	"sync/atomic"
)

// A track is one of the two connections to an endpoint. Renewals and probes
// have one to themselves, so that no flood of calls can delay them.
type track int

const (
	callTrack track = iota
	leaseTrack
	tracks
)

// link is the connections to one endpoint. Ending ctx closes them, which fails
// every request in flight.
type link struct {
	router   *router
	endpoint *endpoint
	ctx      context.Context
	close    context.CancelCauseFunc

	connected  atomic.Bool              // while false, the endpoint has been sent nothing
	verified   atomic.Bool              // a learned address has shown that it is the member
	lastAnswer atomic.Int64             // the instant of the last useful answer
	lastRead   atomic.Int64             // the instant of the last byte, on any connection
	failures   atomic.Int64             // connections given up since the last answer
	identity   atomic.Pointer[identity] // from the last reply; never nil

	mu    sync.Mutex
	conns [tracks]*connection
}

// identity is what a node says of itself in each reply.
type identity struct{ node, leader string }

func (id identity) leads() bool { return id.node != "" && id.node == id.leader }

func (r *router) newLink(ep *endpoint) *link { return r.newLinkFrom(ep, ep.firstAddress.Load()) }

func (r *router) newLinkFrom(ep *endpoint, firstAddress uint32) *link {
	l := &link{router: r, endpoint: ep}
	l.ctx, l.close = context.WithCancelCause(r.ctx)
	l.identity.Store(&identity{})
	for t := range tracks {
		l.conns[t] = l.newConnection(t, firstAddress, r.credentials.current.Load().roots)
	}
	return l
}

// connection returns the connection that the track's next request will use.
func (l *link) connection(t track) *connection {
	roots := l.router.credentials.get().roots
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.connectionLocked(t, roots)
}

func (l *link) connectionLocked(t track, roots *x509.CertPool) *connection {
	if c := l.conns[t]; c.roots != roots || c.http1 != l.endpoint.http1.Load() {
		l.conns[t] = l.newConnection(t, c.firstAddress, roots)
		c.releaseLocked()
	}
	return l.conns[t]
}

// retain is connection for a request, which must call release when it is over.
func (l *link) retain(t track, roots *x509.CertPool) *connection {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.connectionLocked(t, roots)
	c.users++
	return c
}

func (c *connection) release() {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	c.releaseLocked()
}

func (c *connection) releaseLocked() {
	if c.users--; c.users == 0 {
		c.close()
	}
}

// redial gives the track's later requests a fresh connection, which a balancer
// or the host's next address can lead to another node. The requests that are
// open on c go on. It reports false if c had been replaced already, so that a
// thousand failed calls cause one redial.
func (c *connection) redial() bool {
	l := c.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns[c.track] != c {
		return false
	}
	l.conns[c.track] = l.newConnection(c.track, c.firstAddress+1, c.roots)
	c.releaseLocked()
	return true
}
