// Package daemon keeps a long-running server independent of its surroundings:
// of whoever reads its log, and of routine signals. It also paces its garbage collector.
package daemon

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxQueuedBytes = 1 << 20
	// flushTimeout is how long a stuck reader can delay the end of the process.
	flushTimeout = time.Second
)

// LogWriter passes log lines to a writer that may block or fail, such as a pipe
// whose reader has stalled or gone. Each Write is one line. It queues the line
// and returns at once; a line that does not fit the queue, or that the writer
// refuses, is dropped and counted. It is safe for concurrent use.
type LogWriter struct {
	out     io.Writer
	dropped atomic.Uint64
	// reported is the value of dropped that the log last mentioned. It belongs to drain.
	reported uint64

	mu     sync.Mutex
	queue  [][]byte
	bytes  int
	closed bool
	// drained is nil unless drain runs, and closes when it ends.
	drained chan struct{}
}

// NewLogWriter returns a writer to out. The caller must Close it.
func NewLogWriter(out io.Writer) *LogWriter { return &LogWriter{out: out} }

// Write never fails, and before Close it never blocks.
func (w *LogWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	if w.bytes+len(line) > maxQueuedBytes {
		w.dropped.Add(1)
	} else {
		w.queue, w.bytes = append(w.queue, bytes.Clone(line)), w.bytes+len(line)
	}
	if w.drained == nil {
		w.drained = make(chan struct{})
		go w.drain()
	}
	closed := w.closed
	w.mu.Unlock()
	if closed {
		w.Close()
	}
	return len(line), nil
}

// drain writes the queue out, and then says how many lines were lost, if any.
func (w *LogWriter) drain() {
	for {
		if line, ok := w.next(); ok {
			if _, err := w.out.Write(line); err != nil {
				w.dropped.Add(1)
			}
			continue
		}
		w.reportDropped()
		if w.stopIfEmpty() {
			return
		}
	}
}

func (w *LogWriter) next() (line []byte, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		return nil, false
	}
	line, w.queue[0] = w.queue[0], nil
	w.queue = w.queue[1:]
	w.bytes -= len(line)
	return line, true
}

func (w *LogWriter) reportDropped() {
	dropped := w.dropped.Load()
	if dropped == w.reported {
		return
	}
	_, err := fmt.Fprintf(w.out, "time=%s level=WARN msg=%q lines=%d\n",
		time.Now().Format("2006-01-02T15:04:05.000Z07:00"), "log lines were dropped, because the log's reader did not take them", dropped-w.reported)
	if err == nil {
		w.reported = dropped
	}
}

func (w *LogWriter) stopIfEmpty() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) > 0 {
		return false
	}
	close(w.drained)
	w.drained = nil
	return true
}

// Dropped returns the number of lines that were lost.
func (w *LogWriter) Dropped() uint64 { return w.dropped.Load() }

// Close waits up to a second for the queue to be written. So does each later
// Write, which lets a program print its last error on the way out.
func (w *LogWriter) Close() {
	w.mu.Lock()
	w.closed = true
	drained := w.drained
	w.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(flushTimeout):
		}
	}
}
