package httpapi

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/connlimit"
	"github.com/picketlock/picket/internal/service"
)

// clientConn is the connection that a request came on. It is a service.Conn: while
// any of its requests waits, it is not evicted.
type clientConn struct {
	server    *Server
	conn      net.Conn
	anonymous atomic.Int64 // requests in progress that no key is charged for

	mu      sync.Mutex
	waiting int    // requests, of which HTTP/2 allows many
	key     string // of the first of them, which is charged for the slot
}

func (c *clientConn) BeginWait(key string) *api.Error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == 0 {
		if !c.server.connections.BeginWait(c.conn, key) {
			return service.Overloaded("waits take up their share of this node's connections (--max-connections)")
		}
		c.key = key
	}
	c.waiting++
	return nil
}

func (c *clientConn) EndWait() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting--
	if c.waiting == 0 {
		c.server.connections.EndWait(c.conn, c.key)
	}
}

type clientConnKey struct{}

// withConn is the http.Server's ConnContext.
func (s *Server) withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(connlimit.WithConn(ctx, conn), clientConnKey{}, &clientConn{server: s, conn: conn})
}

func clientConnOf(r *http.Request) *clientConn {
	return r.Context().Value(clientConnKey{}).(*clientConn)
}
