package raft

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/nodeid"
)

var errNoConnection = errors.New("cannot connect")

// streams gives Raft its connections, in and out, and can cut them all.
type streams struct {
	node     *Node
	incoming chan net.Conn
	ctx      context.Context
	cancel   context.CancelFunc

	mu   sync.Mutex
	open map[*stream]struct{} // nil once closed
}

func newStreams(n *Node) *streams {
	s := &streams{node: n, incoming: make(chan net.Conn), open: map[*stream]struct{}{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

type stream struct {
	net.Conn
	of *streams
}

func (c *stream) Close() error {
	c.of.mu.Lock()
	delete(c.of.open, c)
	c.of.mu.Unlock()
	return c.Conn.Close()
}

// serverConn is the answering end of a stream. It waits for ever between calls,
// but not within one: Raft's main loop reads a snapshot itself, and could
// neither vote nor follow while a leader that was paused or cut off owed it
// the rest.
type serverConn struct {
	net.Conn
	inCall bool // since a read, until the answer is written
}

func (c *serverConn) Read(p []byte) (int, error) {
	var deadline time.Time
	if c.inCall {
		deadline = time.Now().Add(rpcTimeout)
	}
	_ = c.SetReadDeadline(deadline) // fails only if closed
	n, err := c.Conn.Read(p)
	if c.inCall = true; err != nil {
		// Else the rest of this call could be read as the next.
		abort(c.Conn)
	}
	return n, err
}

func (c *serverConn) Write(p []byte) (int, error) {
	c.inCall = false
	return c.Conn.Write(p)
}

func (s *streams) track(conn net.Conn) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		conn.Close()
		return nil, net.ErrClosed
	}
	c := &stream{conn, s}
	s.open[c] = struct{}{}
	return c, nil
}

// enqueue passes on a connection that a peer has opened.
func (s *streams) enqueue(conn net.Conn) bool {
	select {
	case s.incoming <- conn:
		return true
	case <-s.ctx.Done():
		return false
	}
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.incoming:
		return s.track(&serverConn{Conn: conn})
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Dial tries the member's address, and then the one in --peers. That is how
// nodes that have all moved at once find each other, and elect a leader who
// can record their new addresses.
func (s *streams) Dial(address hraft.ServerAddress, _ time.Duration) (net.Conn, error) {
	n := s.node
	id, to := splitAddress(address)
	conn, r, err := n.dialPeer(s.ctx, to, greeting{Purpose: purposeRaft, To: id})
	if other := n.config.addressOf(to.Name); err != nil && other != "" && other != to.Address {
		conn, r, err = n.dialPeer(s.ctx, Peer{to.Name, other}, greeting{Purpose: purposeRaft, To: id})
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoConnection, err)
	}
	n.transport.updateContact(id, func(c *contact) { c.version = r.Version })
	return s.track(conn)
}

func (s *streams) Close() error {
	s.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.open {
		abort(c.Conn)
	}
	s.open = nil
	return nil
}

// abort closes a connection at once. A TLS goodbye to a peer that is not reading
// could block.
func abort(conn net.Conn) {
	_ = conn.SetDeadline(time.Now())
	conn.Close()
}

func (s *streams) Addr() net.Addr {
	n := s.node
	return streamAddr(nodeid.Address(n.id, n.config.addressOf(n.config.Name)))
}

type streamAddr string

func (streamAddr) Network() string  { return protocol }
func (a streamAddr) String() string { return string(a) }
