package httpapi

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/picketlock/picket/api"
)

// slots admits up to limit at a time, and never makes anybody wait.
type slots struct {
	limit int64
	inUse atomic.Int64
}

func (g *slots) acquire() bool {
	if g.inUse.Add(1) > g.limit {
		g.release()
		return false
	}
	return true
}

func (g *slots) release() { g.inUse.Add(-1) }

// waitSlots counts the waits of one request against the node's limits.
type waitSlots struct {
	server     *Server
	clientConn *clientConn
	inUse      int
}

func (s *Server) waitSlots(r *request) waitSlots {
	return waitSlots{server: s, clientConn: clientConnOf(r.Request)}
}

func (w *waitSlots) acquire() *api.Error {
	s := w.server
	if !s.waits.acquire() {
		return overloaded("this node has its limit of open waits (--max-waits)")
	}
	if w.inUse == 0 && !w.clientConn.beginWait(&s.waitingConns) {
		s.waits.release()
		return overloaded("waits take up their share of this node's connections (--max-connections)")
	}
	w.inUse++
	return nil
}

func (w *waitSlots) release() {
	w.server.waits.release()
	if w.inUse--; w.inUse == 0 {
		w.clientConn.endWait(&w.server.waitingConns)
	}
}

// clientConn is the connection that a request came by. One wait keeps it open, and
// over HTTP/2 any number can share it.
type clientConn struct {
	conn net.Conn

	mu      sync.Mutex
	waiting int // requests
}

func (l *clientConn) beginWait(held *slots) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == 0 && !held.acquire() {
		return false
	}
	l.waiting++
	return true
}

func (l *clientConn) endWait(held *slots) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting--; l.waiting == 0 {
		held.release()
	}
}

// connections bounds the open connections. At the limit a new one takes the
// place of the one that has been idle, or slow to send its request, for
// longest: those cannot then shut out a renewal.
type connections struct {
	limit int

	mu        sync.Mutex
	open      map[net.Conn]*connection
	evictable list.List // of net.Conn, oldest first
}

type connection struct {
	evictable *list.Element // nil while it has a whole request in hand
	used      bool
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, open: map[net.Conn]*connection{}}
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if state == http.StateNew {
		c.open[conn] = new(connection)
	}
	known := c.open[conn]
	if known == nil {
		return
	}
	if known.evictable != nil {
		c.evictable.Remove(known.evictable)
		known.evictable = nil
	}
	switch state {
	case http.StateNew, http.StateIdle:
		known.evictable = c.evictable.PushBack(conn)
	case http.StateActive:
		known.used = true
	default:
		delete(c.open, conn)
	}
	if len(c.open) > c.limit {
		c.drop(c.evictable.Front().Value.(net.Conn)) // the new one, if no other is evictable
	}
}

func (c *connections) drop(conn net.Conn) {
	c.evictable.Remove(c.open[conn].evictable)
	delete(c.open, conn)
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // its goodbye could block
	}
	conn.Close()
}

// closeUnused closes the connections that have sent no request, for which
// http.Server.Shutdown would wait.
func (c *connections) closeUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn, known := range c.open {
		if !known.used {
			c.drop(conn)
		}
	}
}

func (c *connections) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.open)
}

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, &clientConn{conn: conn})
}

func clientConnOf(r *http.Request) *clientConn {
	return r.Context().Value(connectionKey{}).(*clientConn)
}

// whileReading counts the request's connection as evictable until done is called.
func (c *connections) whileReading(r *http.Request) (done func()) {
	if r.ProtoMajor != 1 {
		return func() {}
	}
	conn := clientConnOf(r).conn
	c.track(conn, http.StateIdle)
	return func() { c.track(conn, http.StateActive) }
}
