package forward

import (
	"bufio"
	"context"
	"encoding/gob"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxMessage bounds one message. It is well above any batch, and any batch's replies.
	maxMessage   = 16 << 20
	streamBuffer = 64 << 10
	// Each end sends an empty message every heartbeatInterval, and closes a stream
	// that has been silent for silenceTimeout. So a message cannot be long delayed.
	heartbeatInterval = 500 * time.Millisecond
	silenceTimeout    = 2 * time.Second
)

// stream sends messages of one type over a connection, and receives another, in
// gob. Messages that are queued together share a write. The zero value of either
// type is a heartbeat, which the receiver must ignore.
type stream[Out, In any] struct {
	wake chan struct{}
	// heard says that the other end has sent something. Until then it gets no
	// heartbeat, which its handshake could swallow.
	heard atomic.Bool
	// written, if set, is called for each message once that has left the queue.
	written func(*Out)

	mu     sync.Mutex
	queued []Out
	closed bool
}

func newStream[Out, In any]() *stream[Out, In] {
	return &stream[Out, In]{wake: make(chan struct{}, 1)}
}

// send queues a message. It does not block.
func (s *stream[Out, In]) send(m Out) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.queued = append(s.queued, m)
	if len(s.queued) == 1 {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

// run carries messages until conn fails or ctx ends, and then closes conn.
func (s *stream[Out, In]) run(ctx context.Context, conn net.Conn, receive func(*In)) {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() {
		_ = conn.SetDeadline(time.Now()) // or a TLS goodbye could block
		conn.Close()
	})
	var writing sync.WaitGroup
	writing.Go(func() {
		defer cancel()
		s.write(ctx, conn)
	})
	limited := &io.LimitedReader{R: impatientReader{conn}}
	for decoder := gob.NewDecoder(bufio.NewReaderSize(limited, streamBuffer)); ; {
		limited.N = maxMessage
		m := new(In)
		if decoder.Decode(m) != nil {
			break
		}
		s.heard.Store(true)
		receive(m)
	}
	cancel()
	writing.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued, s.closed = nil, true
}

func (s *stream[Out, In]) write(ctx context.Context, conn net.Conn) {
	out := bufio.NewWriterSize(conn, streamBuffer)
	encoder := gob.NewEncoder(out)
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	for taken := []Out(nil); ; {
		select {
		case <-s.wake:
			runtime.Gosched() // senders that are ready to run join this write
		case <-heartbeat.C:
			if s.heard.Load() {
				s.send(*new(Out))
			}
		case <-ctx.Done():
			return
		}
		clear(taken)
		s.mu.Lock()
		taken, s.queued = s.queued, taken[:0]
		s.mu.Unlock()
		_ = conn.SetWriteDeadline(time.Now().Add(5 * silenceTimeout)) // fails only if closed
		for i := range taken {
			if encoder.Encode(&taken[i]) != nil {
				return
			}
			if s.written != nil {
				s.written(&taken[i])
			}
		}
		if out.Flush() != nil {
			return
		}
	}
}

// impatientReader fails a read that has got nothing for silenceTimeout.
type impatientReader struct{ conn net.Conn }

func (r impatientReader) Read(p []byte) (int, error) {
	_ = r.conn.SetReadDeadline(time.Now().Add(silenceTimeout)) // fails only if closed
	return r.conn.Read(p)
}
