package httpapi

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/service"
)

// clientConn is the connection that a request came on. It is a service.Conn: the
// connection takes one slot of waitingConns while any of its requests waits.
type clientConn struct {
	conn         net.Conn
	waitingConns *semaphore.Weighted

	mu      sync.Mutex
	waiting int // requests, of which HTTP/2 allows many
}

func (c *clientConn) BeginWait() *api.Error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == 0 && !c.waitingConns.TryAcquire(1) {
		return service.Overloaded("waits take up their share of this node's connections (--max-connections)")
	}
	c.waiting++
	return nil
}

func (c *clientConn) EndWait() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting--
	if c.waiting == 0 {
		c.waitingConns.Release(1)
	}
}

// connections bounds the open connections. At the limit, a new one evicts the one
// that has been idle, or slow to send its request, for longest. So such
// connections cannot keep a renewal out.
type connections struct {
	limit int
	// waiting bounds the connections that waits keep open. The rest of limit is
	// reserved for renewals and peers.
	waiting *semaphore.Weighted

	mu        sync.Mutex
	open      map[net.Conn]*connection
	evictable list.List // of net.Conn, oldest first
}

type connection struct {
	evictable *list.Element // nil while a complete request is being served
	used      bool
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, waiting: semaphore.NewWeighted(int64(limit * 3 / 4)), open: map[net.Conn]*connection{}}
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
		conn = secure.NetConn() // sending close_notify could block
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

func (c *connections) withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, &clientConn{conn: conn, waitingConns: c.waiting})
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
