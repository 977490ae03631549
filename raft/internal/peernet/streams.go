package peernet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/nodeid"
)

var errNoConnection = errors.New("cannot connect")

// stream is a connection that its Network can abort.
type stream struct {
	net.Conn
	of *Network
}

func (c *stream) Close() error {
	c.of.mu.Lock()
	delete(c.of.open, c)
	c.of.mu.Unlock()
	return c.Conn.Close()
}

// serverConn is the accepting end of a stream. It has a read deadline within a
// call, and none between calls. Raft's main loop reads a snapshot itself, and
// could neither vote nor follow while it waited for a leader that had stopped
// halfway through.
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
	c.inCall = true
	if err != nil {
		// Otherwise the rest of this call could be read as the next.
		abort(c.Conn)
	}
	return n, err
}

func (c *serverConn) Write(p []byte) (int, error) {
	c.inCall = false
	return c.Conn.Write(p)
}

func (n *Network) track(conn net.Conn) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open == nil {
		conn.Close()
		return nil, net.ErrClosed
	}
	c := &stream{conn, n}
	n.open[c] = struct{}{}
	return c, nil
}

// DialRedis opens a connection for PurposeRedis. The dialer must write first, or
// its handshake could read ahead into what the peer sends next.
func (n *Network) DialRedis(ctx context.Context, to Peer) (net.Conn, error) {
	conn, _, err := n.DialPeer(ctx, to, Greeting{Purpose: PurposeRedis})
	if err != nil {
		return nil, err
	}
	return n.track(conn)
}

// enqueue passes on a connection that a peer has opened.
func (n *Network) enqueue(conn net.Conn) bool {
	select {
	case n.incoming <- conn:
		return true
	case <-n.ctx.Done():
		return false
	}
}

// abort closes a connection at once. A TLS goodbye to a peer that is not reading
// could block.
func abort(conn net.Conn) {
	_ = conn.SetDeadline(time.Now())
	conn.Close()
}

// streamLayer is a Network as hashicorp/raft's transport uses it.
type streamLayer struct {
	*Network
	contacts *contacts
}

func (s streamLayer) Accept() (net.Conn, error) {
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
func (s streamLayer) Dial(address hraft.ServerAddress, _ time.Duration) (net.Conn, error) {
	id, _ := nodeid.Split(address)
	to, g := PeerAt(address), Greeting{Purpose: PurposeRaft, To: id}
	conn, r, err := s.DialPeer(s.ctx, to, g)
	if other := AddressOf(s.config.Peers, to.Name); err != nil && other != "" && other != to.Address {
		conn, r, err = s.DialPeer(s.ctx, Peer{to.Name, other}, g)
	}
	if r != nil {
		s.contacts.recordHandshake(r)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoConnection, err)
	}
	if r.MaxFormat < s.config.MaxFormat {
		conn = olderPeerConn{Conn: conn, id: id, maxFormat: r.MaxFormat, needed: s.neededFormat}
	}
	return s.track(conn)
}

// neededFormat returns the format that a peer must read to be sent anything now.
func (s streamLayer) neededFormat(id hraft.ServerID) int {
	return max(s.config.Host.Format(), s.contacts.Contact(id).sending)
}

func (s streamLayer) Addr() net.Addr {
	return streamAddr(nodeid.Address(s.id, AddressOf(s.config.Peers, nodeid.Name(s.id))))
}

type streamAddr string

func (streamAddr) Network() string  { return protocol }
func (a streamAddr) String() string { return string(a) }
