package fencing

import (
	"net/http"
	"time"
)

const (
	// A reply that is too long to buffer is written in chunks of writeChunkBytes.
	// The caller has writeTimeout to read each chunk.
	writeTimeout    = 10 * time.Second
	writeChunkBytes = 256 << 10
)

// bufferedReply buffers a handler's response body, so that a caller that stops
// reading does not keep the handler inside the Guard. Writes never fail: a
// handler that has passed the fence runs to its end even if its caller has gone.
type bufferedReply struct {
	w       http.ResponseWriter
	limit   int64
	body    []byte
	started bool // the status is set
	spilled bool // the body passed limit, and now goes straight out
	broken  bool // a write to the caller failed
}

func (b *bufferedReply) Header() http.Header { return b.w.Header() }

// WriteHeader can pass straight through, since net/http sends a final status
// only with the body. It sends an interim one at once, so those are dropped.
func (b *bufferedReply) WriteHeader(status int) {
	if status >= http.StatusOK {
		b.started = true
		b.w.WriteHeader(status)
	}
}

func (b *bufferedReply) Write(p []byte) (int, error) {
	if !b.started {
		b.WriteHeader(http.StatusOK)
	}
	if !b.spilled && int64(len(b.body)+len(p)) <= b.limit {
		b.body = append(b.body, p...)
		return len(p), nil
	}
	b.spill(b.body)
	b.spill(p)
	b.body, b.spilled = nil, true
	return len(p), nil
}

func (b *bufferedReply) spill(p []byte) {
	control := http.NewResponseController(b.w)
	for len(p) > 0 && !b.broken {
		piece := p[:min(len(p), writeChunkBytes)]
		// Under a wrapper that hides deadlines, the server's WriteTimeout applies.
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
		_, err := b.w.Write(piece)
		_ = control.SetWriteDeadline(time.Time{})
		p, b.broken = p[len(piece):], err != nil
	}
}

// flush writes the buffered body.
func (b *bufferedReply) flush() {
	if len(b.body) > 0 {
		_, _ = b.w.Write(b.body) // fails only if the caller has gone
	}
}
