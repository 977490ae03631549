package testcluster

import (
	"context"
	"net"
	"net/http"
	"testing"
)

// ServePipes runs a server until the test ends, and returns the way to dial it.
// Its connections are in memory and have no buffer, so a synctest bubble can
// tell when the server has done all that it can.
func ServePipes(t testing.TB, server *http.Server) func(context.Context, string, string) (net.Conn, error) {
	listener := make(pipes)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		listener <- far
		return near, nil
	}
}

type pipes chan net.Conn

func (l pipes) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipes) Close() error { close(l); return nil }
func (pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
