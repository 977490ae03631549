package httpapi

import (
	"context"
	"net"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/connlimit"
	"github.com/picketlock/picket/internal/service"
)

// clientConn is the connection that a request came on. It is a service.Conn: the
// connection takes one slot of waitingConns while any of its requests waits.
type clientConn struct {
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

type clientConnKey struct{}

// withConn is the http.Server's ConnContext.
func (s *Server) withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(connlimit.WithConn(ctx, conn), clientConnKey{}, &clientConn{waitingConns: s.waitingConns})
}

func clientConnOf(r *http.Request) *clientConn {
	return r.Context().Value(clientConnKey{}).(*clientConn)
}
