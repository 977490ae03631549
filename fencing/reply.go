package fencing

import (
	"net/http"
	"slices"
	"strconv"
	"time"
)

// writeTimeout is how long a caller has to read each writeWindowBytes of a reply.
const (
	writeTimeout     = 10 * time.Second
	writeWindowBytes = 256 << 10
)

// bufferedReply buffers a handler's response body, so that a caller that stops
// reading does not keep the handler inside the Guard. Only when the buffer is
// full does it send the oldest bytes. Writes never fail: a handler that has
// passed the fence runs to its end even if its caller has gone.
type bufferedReply struct {
	w       http.ResponseWriter
	limit   int64
	body    buffer
	started bool // the status is set
	broken  bool // a write to the caller failed

	// Time in the handler does not count against the caller, so these sum only
	// the writes since the last full window.
	windowBytes int
	windowTime  time.Duration
}

func (b *bufferedReply) Header() http.Header { return b.w.Header() }

// WriteHeader can pass straight through, since net/http sends a final status
// only with the body. It sends an interim one at once, so those are dropped.
func (b *bufferedReply) WriteHeader(status int) {
	if status < http.StatusOK {
		return
	}
	if !b.started {
		b.started = true
		b.vary()
		if length, err := strconv.ParseInt(b.Header().Get("Content-Length"), 10, 64); err != nil || length > b.limit {
			b.Header().Set("X-Accel-Buffering", "no") // the reply may be streamed
		}
	}
	b.w.WriteHeader(status)
}

// vary keeps a cache from answering a new holder's read, which must reach the
// fence in order to raise it.
func (b *bufferedReply) vary() {
	if !slices.Contains(b.Header().Values("Vary"), Header) {
		b.Header().Add("Vary", Header)
	}
}

func (b *bufferedReply) Write(p []byte) (int, error) {
	if !b.started {
		b.WriteHeader(http.StatusOK)
	}
	for rest := p; len(rest) > 0 && !b.broken; {
		var space []byte
		if b.body.length < b.limit || b.body.length == 0 {
			space = b.body.space() // never nil for an empty buffer
		}
		if space == nil {
			b.sendOldest(true)
			// A deadline that passed while the handler worked could not be extended.
			_ = http.NewResponseController(b.w).SetWriteDeadline(time.Time{})
			continue
		}
		n := copy(space, rest)
		b.body.extend(n)
		rest = rest[n:]
	}
	return len(p), nil
}

func (b *bufferedReply) sendOldest(withDeadline bool) {
	if b.windowBytes >= writeWindowBytes {
		b.windowBytes, b.windowTime = 0, 0
	}
	start := time.Now()
	if withDeadline {
		// Under a wrapper that hides deadlines, the server's WriteTimeout applies.
		_ = http.NewResponseController(b.w).SetWriteDeadline(start.Add(writeTimeout - b.windowTime))
	}
	n, err := b.w.Write(b.body.pop())
	b.windowBytes, b.windowTime, b.broken = b.windowBytes+n, b.windowTime+time.Since(start), err != nil
}

// flush sends the buffered body. It leaves a deadline for what net/http writes
// after the handler returns.
func (b *bufferedReply) flush(withDeadline bool) {
	if !b.started {
		b.vary()
	}
	for b.body.length > 0 && !b.broken {
		b.sendOldest(withDeadline)
	}
	if withDeadline {
		_ = http.NewResponseController(b.w).SetWriteDeadline(time.Now().Add(writeTimeout))
	}
}
