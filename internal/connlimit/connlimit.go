// Package connlimit bounds the open connections of an http.Server.
//
// At the limit, a new connection evicts the one that has been idle, or slow to
// send its request, for longest. So such connections cannot keep a real request
// out. If every connection has a request in progress, the new one is closed.
package connlimit

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
)

// Limiter tracks one server's connections. Set the server's ConnState to Track,
// and its ConnContext to WithConn.
type Limiter struct {
	limit int

	mu        sync.Mutex
	open      map[net.Conn]*connection
	evictable list.List // of net.Conn, oldest first
}

type connection struct {
	evictable *list.Element // nil while a complete request is being served
	used      bool
}

// New returns a limiter that allows limit connections.
func New(limit int) *Limiter {
	return &Limiter{limit: limit, open: map[net.Conn]*connection{}}
}

// Track records a connection's new state, and evicts one if there are too many.
func (l *Limiter) Track(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if state == http.StateNew {
		l.open[conn] = new(connection)
	}
	known := l.open[conn]
	if known == nil {
		return
	}
	if known.evictable != nil {
		l.evictable.Remove(known.evictable)
		known.evictable = nil
	}
	switch state {
	case http.StateNew, http.StateIdle:
		known.evictable = l.evictable.PushBack(conn)
	case http.StateActive:
		known.used = true
	default:
		delete(l.open, conn)
	}
	if len(l.open) > l.limit {
		l.evict(l.evictable.Front().Value.(net.Conn)) // the new one, if no other is evictable
	}
}

func (l *Limiter) evict(conn net.Conn) {
	l.evictable.Remove(l.open[conn].evictable)
	delete(l.open, conn)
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
	for conn, known := range l.open {
		if !known.used {
			l.evict(conn)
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

// WithConn lets WhileReading find a request's connection.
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
