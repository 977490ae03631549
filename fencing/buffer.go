package fencing

import (
	"io"
	"net"
	"sync/atomic"
)

const (
	minChunkBytes = 512
	maxChunkBytes = 32 << 10
	// freeBytes of each buffer are outside the budget, so that large bodies cannot
	// starve small ones. The server's limit on connections bounds their sum.
	freeBytes = 16 << 10
)

// budget bounds the memory of all of one middleware's buffers.
type budget struct {
	limit int64
	used  atomic.Int64
}

// buffer is a queue of bytes in chunks. Unlike a bytes.Buffer it never copies to
// grow, so its size is what it is charged for. Its owner must call release.
type buffer struct {
	budget  *budget
	chunks  [][]byte
	length  int64 // the bytes in chunks
	size    int64 // the capacity of chunks
	charged int64 // the part of size that is taken from budget
}

// space returns unused capacity at the end, which the caller fills and then
// passes to extend. It returns nil if the budget has no room for another chunk.
func (b *buffer) space() []byte {
	if len(b.chunks) > 0 {
		if last := b.chunks[len(b.chunks)-1]; len(last) < cap(last) {
			return last[len(last):cap(last)]
		}
	}
	grow := min(max(b.size, minChunkBytes), maxChunkBytes)
	if !b.resize(b.size + grow) {
		return nil
	}
	chunk := make([]byte, grow)
	b.chunks = append(b.chunks, chunk[:0])
	return chunk
}

func (b *buffer) extend(n int) {
	last := &b.chunks[len(b.chunks)-1]
	*last = (*last)[:len(*last)+n]
	b.length += int64(n)
}

// pop removes the oldest chunk, and returns it.
func (b *buffer) pop() []byte {
	chunk := b.chunks[0]
	b.chunks[0], b.chunks = nil, b.chunks[1:]
	b.length -= int64(len(chunk))
	b.resize(b.size - int64(cap(chunk)))
	return chunk
}

func (b *buffer) resize(size int64) bool {
	more := max(size-freeBytes, 0) - b.charged
	if used := b.budget.used.Add(more); more > 0 && used > b.budget.limit {
		b.budget.used.Add(-more)
		return false
	}
	b.size, b.charged = size, b.charged+more
	return true
}

// reader returns the content, and stays valid after release.
func (b *buffer) reader() io.Reader {
	return new(net.Buffers(b.chunks))
}

func (b *buffer) release() {
	b.chunks, b.length = nil, 0
	b.resize(0)
}
