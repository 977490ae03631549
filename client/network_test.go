package client_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/picketlock/picket/internal/testing/must"
)

// network is where a test's proxies listen and dial.
type network interface {
	listen() net.Listener
	dial(ctx context.Context, network, address string) (net.Conn, error)
}

type loopback struct{}

func (loopback) listen() net.Listener { return must.Get(net.Listen("tcp", "127.0.0.1:0")) }

func (loopback) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}

// memoryNetwork uses no socket, since simulated time stands still while a
// goroutine waits for one.
type memoryNetwork struct {
	done chan struct{}

	mu        sync.Mutex
	listeners map[string]*memoryListener
}

func newMemoryNetwork() *memoryNetwork {
	return &memoryNetwork{done: make(chan struct{}), listeners: map[string]*memoryListener{}}
}

// listen takes a new IP address, and port 7400.
func (n *memoryNetwork) listen() net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	address := &net.TCPAddr{IP: net.IPv4(127, 0, 1, byte(len(n.listeners)+1)), Port: 7400}
	l := &memoryListener{address: address, backlog: make(chan net.Conn, 1000)}
	l.ctx, l.close = context.WithCancel(context.Background())
	n.listeners[address.String()] = l
	return l
}

func (n *memoryNetwork) listener(address string) *memoryListener {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.listeners[address]
}

func (n *memoryNetwork) dial(_ context.Context, _, address string) (net.Conn, error) {
	return n.dialFrom("", address)
}

// dialFrom makes a connection that stalls while either end's listener is frozen.
func (n *memoryNetwork) dialFrom(from, to string) (net.Conn, error) {
	source, target := n.listener(from), n.listener(to)
	if target == nil || target.ctx.Err() != nil {
		return nil, fmt.Errorf("dial %s: %w", to, syscall.ECONNREFUSED)
	}
	nearIn, farOut := net.Pipe()
	farIn, nearOut := net.Pipe()
	near, far := newMemoryConn(nearIn), newMemoryConn(farIn)
	go n.carry(near, nearOut, source, target)
	go n.carry(far, farOut, source, target)
	target.backlog <- far
	return near, nil
}

func (n *memoryNetwork) carry(from *memoryConn, to net.Conn, ends ...*memoryListener) {
	defer to.Close()
	for {
		select {
		case data := <-from.sent:
			for _, l := range ends {
				l.awaitThaw(n.done)
			}
			if data == nil {
				return
			}
			_, _ = to.Write(data) // like TCP, this drops what a closed peer is sent
		case <-n.done:
			return
		}
	}
}

type memoryListener struct {
	address net.Addr
	backlog chan net.Conn
	ctx     context.Context
	close   context.CancelFunc

	mu     sync.Mutex
	thawed chan struct{} // nil unless frozen
}

func (l *memoryListener) Addr() net.Addr { return l.address }
func (l *memoryListener) Close() error   { l.close(); return nil }

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.backlog:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

// freeze looks from outside like SIGSTOP: connections open, and carry nothing.
func (l *memoryListener) freeze() (thaw func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	thawed := make(chan struct{})
	l.thawed = thawed
	return sync.OnceFunc(func() { close(thawed) })
}

func (l *memoryListener) awaitThaw(done <-chan struct{}) {
	if l == nil {
		return
	}
	l.mu.Lock()
	thawed := l.thawed
	l.mu.Unlock()
	if thawed != nil {
		select {
		case <-thawed:
		case <-done:
		}
	}
}

// memoryConn reads from a pipe, and has a send buffer as a socket does.
type memoryConn struct {
	net.Conn
	sent    chan []byte // nil marks the end
	closing sync.Once
}

func newMemoryConn(in net.Conn) *memoryConn {
	return &memoryConn{Conn: in, sent: make(chan []byte, 256)}
}

func (c *memoryConn) Write(p []byte) (int, error) {
	if len(p) > 0 {
		c.sent <- bytes.Clone(p)
	}
	return len(p), nil
}

func (c *memoryConn) SetWriteDeadline(time.Time) error { return nil }

func (c *memoryConn) Close() error {
	c.closing.Do(func() { c.sent <- nil })
	return c.Conn.Close()
}
