package server

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
)

// TLSMode says how much of a node's traffic uses TLS. The lesser modes let a
// running cluster turn TLS on a node at a time: nodes in neighbouring modes can
// always reach each other.
type TLSMode int

// The modes.
const (
	TLSRequire TLSMode = iota // accepts only TLS, and dials with TLS
	TLSPrefer                 // accepts both, and dials with TLS
	TLSAllow                  // accepts both, and dials without TLS
)

var tlsModeNames = []string{TLSRequire: "require", TLSPrefer: "prefer", TLSAllow: "allow"}

// MarshalText returns the mode's name.
func (m TLSMode) MarshalText() ([]byte, error) { return []byte(tlsModeNames[m]), nil }

// UnmarshalText reads a mode's name, in any case.
func (m *TLSMode) UnmarshalText(text []byte) error {
	i := slices.Index(tlsModeNames, strings.ToLower(strings.TrimSpace(string(text))))
	if i < 0 {
		return fmt.Errorf("want allow, prefer or require, not %q", text)
	}
	*m = TLSMode(i)
	return nil
}

// optionalTLSListener accepts TLS and plain connections on one port.
type optionalTLSListener struct {
	net.Listener
	config *tls.Config
}

// Accept reads nothing, so that a silent client delays nobody else, and is
// subject to the HTTP server's own timeouts and connection limit. That server
// takes every connection for plain, and recognizes HTTP/2 by its preface.
func (l optionalTLSListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return optionalTLS(conn, l.config), nil
}

func optionalTLS(conn net.Conn, config *tls.Config) net.Conn {
	return &optionalTLSConn{Conn: conn, stream: sync.OnceValues(func() (net.Conn, error) { return detectTLS(conn, config) })}
}

// detectTLS waits for the client's first byte.
func detectTLS(conn net.Conn, config *tls.Config) (net.Conn, error) {
	const handshakeRecord = 0x16 // begins every TLS connection, and no HTTP request or Redis command
	buffered := bufferedConn{conn, bufio.NewReader(conn)}
	first, err := buffered.reader.Peek(1)
	switch {
	case err != nil:
		return nil, err
	case first[0] == handshakeRecord:
		return tls.Server(buffered, config), nil
	}
	return buffered, nil
}

type optionalTLSConn struct {
	net.Conn
	stream func() (net.Conn, error)
}

func (c *optionalTLSConn) Read(p []byte) (int, error) {
	stream, err := c.stream()
	if err != nil {
		return 0, err
	}
	return stream.Read(p)
}

func (c *optionalTLSConn) Write(p []byte) (int, error) {
	stream, err := c.stream()
	if err != nil {
		return 0, err
	}
	return stream.Write(p)
}

type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
