// Package connlimit bounds the open connections of an http.Server.
//
// At the limit, a new connection evicts the one that has been idle, or slow to
// send its request, for longest. So such connections cannot keep a real request
// out. If no other connection may be evicted, the new one is closed.
//
// A limiter from NewShared also keeps API keys apart. The key with the most
// connections loses one, even with a request in progress if it has no idle one.
// Connections that have shown no key count as one more key, and are the first to go
// while they take over a quarter of the limit.
package connlimit

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/picketlock/picket/internal/share"
)

// stuckAfter is when a request in progress may be evicted while keys are off, and
// all callers look alike. No call takes so long unless it waits or is not read.
const stuckAfter = time.Second

// Limiter tracks one server's connections. Set the server's ConnState to Track,
// and its ConnContext to WithConn.
type Limiter struct {
	limit  int
	shared bool
	// waiting bounds the connections that waits keep open. The rest of the limit is
	// reserved for renewals and peers.
	waiting *share.Pool

	mu        sync.Mutex
	open      map[net.Conn]*connection
	anonymous owner
	byKey     map[string]*owner
}

// owner has the connections of one key, but for the protected ones.
type owner struct {
	idle, busy list.List // of *connection, oldest first
}

type connection struct {
	conn                  net.Conn
	owner                 *owner
	busy, protected, used bool
	since                 time.Time
	in                    *list.List // nil while protected
	place                 *list.Element
}

// New returns a limiter that allows limit connections, and never evicts one that
// has a complete request in progress.
func New(limit int) *Limiter {
	return &Limiter{limit: limit, waiting: share.NewPool(limit * 3 / 4), open: map[net.Conn]*connection{}, byKey: map[string]*owner{}}
}

// NewShared returns a limiter for a server that calls Identify.
func NewShared(limit int) *Limiter {
	l := New(limit)
	l.shared = true
	return l
}

// Track records a connection's new state, and evicts one if there are too many.
func (l *Limiter) Track(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if state == http.StateNew {
		l.open[conn] = &connection{conn: conn, owner: &l.anonymous}
	}
	c := l.open[conn]
	if c == nil {
		return
	}
	if state == http.StateHijacked || state == http.StateClosed {
		l.forget(c)
		return
	}
	c.busy = state == http.StateActive
	c.used = c.used || c.busy
	l.file(c)
	if len(l.open) > l.limit {
		l.evict(l.victim())
	}
}

// Identify says that a request has proved a key, which then owns its connection.
// While keys are off, the key is "".
func (l *Limiter) Identify(r *http.Request, key string) {
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	l.IdentifyConn(conn, key)
}

// IdentifyConn is Identify for a front that is not HTTP. Such a front calls Track itself.
func (l *Limiter) IdentifyConn(conn net.Conn, key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.open[conn]; c != nil {
		if l.byKey[key] == nil {
			l.byKey[key] = new(owner)
		}
		c.owner = l.byKey[key]
		l.file(c)
	}
}

// Protect keeps a connection from being evicted, or ends that. The caller must
// bound the protected connections.
func (l *Limiter) Protect(conn net.Conn, protected bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.open[conn]; c != nil {
		c.protected = protected
		l.file(c)
	}
}

// BeginWait protects a connection until EndWait, unless the key has its share of
// such connections.
func (l *Limiter) BeginWait(conn net.Conn, key string) bool {
	if !l.waiting.Take(key, 1) {
		return false
	}
	l.Protect(conn, true)
	return true
}

// EndWait undoes a BeginWait that succeeded.
func (l *Limiter) EndWait(conn net.Conn, key string) {
	l.Protect(conn, false)
	l.waiting.Return(key, 1)
}

// file puts a connection at the back of the list where it belongs.
func (l *Limiter) file(c *connection) {
	in := &c.owner.idle
	if c.protected {
		in = nil
	} else if c.busy && (!l.shared || c.owner != &l.anonymous) {
		in = &c.owner.busy
	}
	c.since = time.Now()
	if in != nil && in == c.in {
		in.MoveToBack(c.place)
		return
	}
	if c.in != nil {
		c.in.Remove(c.place)
	}
	if c.in = in; in != nil {
		c.place = in.PushBack(c)
	}
}

// victim chooses a connection to evict. The newest is anonymous and idle, so there
// always is one.
func (l *Limiter) victim() *connection {
	victim, most := l.anonymous.idle.Front().Value.(*connection), l.anonymous.idle.Len()
	if most > l.limit/4 {
		return victim
	}
	for key, o := range l.byKey {
		front := o.idle.Front()
		if front == nil {
			front = o.busy.Front()
		}
		if front == nil {
			continue
		}
		c, count := front.Value.(*connection), o.idle.Len()+o.busy.Len()
		if key == "" && c.busy && time.Since(c.since) < stuckAfter {
			continue
		}
		if count > most || count == most && c.since.Before(victim.since) {
			victim, most = c, count
		}
	}
	return victim
}

func (l *Limiter) forget(c *connection) {
	if c.in != nil {
		c.in.Remove(c.place)
	}
	delete(l.open, c.conn)
}

func (l *Limiter) evict(c *connection) {
	l.forget(c)
	conn := c.conn
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secure.NetConn() // sending TLS's close_notify could block
	}
	conn.Close()
}

// CloseUnused closes the connections that have sent no request, for which
// http.Server.Shutdown would wait.
func (l *Limiter) CloseUnused() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.open {
		if !c.used {
			l.evict(c)
		}
	}
}

// Count returns the number of open connections.
func (l *Limiter) Count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open)
}

type connKey struct{}

// WithConn lets Identify and WhileReading find a request's connection.
func WithConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// WhileReading makes the request's connection evictable until done is called.
// It leaves HTTP/2 connections alone, since other requests share them.
func (l *Limiter) WhileReading(r *http.Request) (done func()) {
	conn, known := r.Context().Value(connKey{}).(net.Conn)
	if r.ProtoMajor != 1 || !known {
		return func() {}
	}
	l.Track(conn, http.StateIdle)
	return func() { l.Track(conn, http.StateActive) }
}
