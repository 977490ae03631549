package redisapi

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/picketlock/picket/internal/share"
)

const (
	// maxBacklog is the unread replies at which a connection stops taking commands.
	maxBacklog = 16 << 20
	// maxAnonymousBacklog holds until AUTH. No key is charged for it.
	maxAnonymousBacklog = 4 << 10
	// chunkBytes is the most that a client must read within writeTimeout.
	chunkBytes = 32 << 10
	// lingerTimeout is how long a closing connection waits for the client to close too.
	lingerTimeout = 500 * time.Millisecond
)

var errUnread = errors.New("unread replies take up this key's share of the node's memory")

// socket is a connection whose writes do not wait for the client to read. What the
// kernel does not take at once joins a backlog, which a goroutine sends for as long
// as there is one. TLS lies above it.
type socket struct {
	net.Conn
	tryWrite func([]byte) int
	pool     *share.Pool

	mu       sync.Mutex
	progress sync.Cond
	key      string
	known    bool // whether key has been proved
	backlog  []*chunk
	unsent   int
	err      error
}

// chunk is a part of a backlog. Unless its sender is anonymous, key is charged for it.
type chunk struct {
	data    []byte
	key     string
	charged int
}

func newSocket(conn net.Conn, pool *share.Pool) *socket {
	s := &socket{Conn: conn, tryWrite: nonblockingWriter(conn), pool: pool}
	s.progress.L = &s.mu
	return s
}

func (s *socket) chargeTo(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.key, s.known = key, true
}

// Write waits only while the backlog is full.
func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := p
	if s.unsent == 0 && s.err == nil {
		rest = p[s.tryWrite(p):]
	}
	for len(rest) > 0 && s.err == nil {
		rest = rest[s.enqueue(rest):]
	}
	for s.unsent > maxBacklog && s.err == nil {
		s.progress.Wait()
	}
	return len(p) - len(rest), s.err
}

// enqueue adds the beginning of p to the backlog, or fails the socket.
func (s *socket) enqueue(p []byte) int {
	last := len(s.backlog) - 1
	// The first chunk is being sent, and must not change.
	if last < 1 || len(s.backlog[last].data) == cap(s.backlog[last].data) {
		next := s.newChunk()
		if next == nil {
			s.fail(errUnread)
			return 0
		}
		s.backlog, last = append(s.backlog, next), last+1
		if last == 0 {
			go s.sendBacklog()
		}
	}
	c := s.backlog[last]
	n := min(len(p), cap(c.data)-len(c.data))
	c.data, s.unsent = append(c.data, p[:n]...), s.unsent+n
	return n
}

func (s *socket) newChunk() *chunk {
	switch {
	case !s.known && len(s.backlog) < 2:
		return &chunk{data: make([]byte, 0, maxAnonymousBacklog)}
	case s.known && s.pool.Take(s.key, chunkBytes):
		return &chunk{data: make([]byte, 0, chunkBytes), key: s.key, charged: chunkBytes}
	}
	return nil
}

func (s *socket) sendBacklog() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) > 0 {
		c := s.backlog[0]
		s.mu.Unlock()
		_ = s.Conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // if these fail, so does the write
		_, err := s.Conn.Write(c.data)
		_ = s.Conn.SetWriteDeadline(time.Time{})
		s.mu.Lock()
		if err != nil {
			s.fail(err)
		}
		s.pool.Return(c.key, c.charged)
		s.backlog[0] = nil
		s.backlog, s.unsent = s.backlog[1:], s.unsent-len(c.data)
		s.progress.Broadcast()
	}
}

func (s *socket) fail(err error) {
	if s.err == nil {
		s.err = err
		s.Close()
	}
}

// SetWriteDeadline does nothing, since the backlog has deadlines of its own.
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

// finish sends the backlog, and closes the connection. It returns the first error of
// any write.
//
// Closing a socket with unread input resets it, which can destroy replies that the
// client has yet to read. So finish discards input until the client closes too.
func (s *socket) finish() error {
	var discarding sync.WaitGroup
	_ = s.SetReadDeadline(time.Time{})
	discarding.Go(func() {
		for scrap := make([]byte, 4<<10); ; {
			if _, err := s.Read(scrap); err != nil {
				return
			}
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.unsent > 0 {
		s.progress.Wait()
	}
	if tcp, ok := s.Conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
	_ = s.SetReadDeadline(time.Now().Add(lingerTimeout))
	discarding.Wait()
	s.Close()
	return s.err
}
