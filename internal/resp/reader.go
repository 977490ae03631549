package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

const (
	// BufferBytes is the buffer that a Reader has without asking for more.
	BufferBytes = 8 << 10
	// pipelineBytes is how far the buffer grows for a stream of small commands.
	pipelineBytes = 64 << 10
	// maxDigits keeps a length far from overflow.
	maxDigits = 18
)

// Limits bound one command.
type Limits struct {
	// Bytes is its size as sent, and Arguments counts its name too.
	Bytes, Arguments int
}

// ProtocolError is input after which the next command cannot be found.
type ProtocolError string

func (e ProtocolError) Error() string { return "Protocol error: " + string(e) }

// ErrNoMemory says that a command needs a larger buffer, and Reserve refused it.
var ErrNoMemory = errors.New("no memory for a large command")

// Reader splits a client's input into commands. Next never blocks and Fill reads
// once, so the caller knows which commands arrived together, and sets the deadlines.
//
// Memory grows only with the bytes that have arrived, whatever lengths they
// announce, and time is linear in them, however they are split.
type Reader struct {
	// Limits may change between commands.
	Limits Limits
	// Reserve is told how many bytes beyond BufferBytes the reader wants to hold
	// from now on. It may refuse an increase.
	Reserve func(bytes int) bool

	source io.Reader
	small  []byte
	buffer []byte // small, or a larger one; its length is what has been read
	start  int    // of the next command in buffer

	// Of an incomplete command, checked bytes are known to be good. If it is an array,
	// missing of its count arguments follow those.
	checked, count, missing int
}

// NewReader returns a reader with no limit on its buffer but that of a command.
func NewReader(source io.Reader, limits Limits) *Reader {
	small := make([]byte, 0, BufferBytes)
	return &Reader{Limits: limits, Reserve: func(int) bool { return true }, source: source, small: small, buffer: small}
}

// Buffered reports whether there is input that Next has not returned.
func (r *Reader) Buffered() bool { return r.start < len(r.buffer) }

// Fill reads more input. Call it only when Next has no command.
func (r *Reader) Fill() error {
	rest, size := r.buffer[r.start:], cap(r.buffer)
	switch full := len(r.buffer) == size; {
	case len(rest) == size:
		size *= 2
		if !r.Reserve(size - BufferBytes) {
			return ErrNoMemory
		}
		r.buffer = append(make([]byte, 0, size), rest...)
	case len(rest) == 0 && size > BufferBytes:
		r.Reserve(0)
		r.buffer = r.small
	case len(rest) > 0 && full && size < pipelineBytes && r.Reserve(2*size-BufferBytes):
		r.buffer = append(make([]byte, 0, 2*size), rest...)
	case r.start > 0:
		r.buffer = r.buffer[:copy(r.buffer, rest)]
	}
	r.start = 0
	n, err := r.source.Read(r.buffer[len(r.buffer):cap(r.buffer)])
	r.buffer = r.buffer[:len(r.buffer)+n]
	if n > 0 {
		return nil
	}
	return err
}

// Next returns the next command's name and arguments, or nil if no whole command is
// buffered. Its error is a ProtocolError. Like Redis, it skips empty commands.
func (r *Reader) Next() (command []string, err error) {
	for r.Buffered() && len(command) == 0 {
		input, size := r.buffer[r.start:], 0
		input = input[:min(len(input), r.Limits.Bytes)]
		if input[0] == '*' {
			command, size, err = r.parseArray(input)
		} else {
			command, size, err = r.parseInline(input)
		}
		if size == 0 {
			if err == nil && len(input) == r.Limits.Bytes {
				err = r.tooLarge()
			}
			return nil, err
		}
		r.start, r.checked = r.start+size, 0
	}
	return command, nil
}

func (r *Reader) tooLarge() error {
	return ProtocolError(fmt.Sprintf("a command may have at most %d bytes and %d arguments", r.Limits.Bytes, r.Limits.Arguments))
}

// parseArray returns a size of zero until the command is whole.
func (r *Reader) parseArray(input []byte) (command []string, size int, err error) {
	if r.checked == 0 {
		count, header, ok := parseLength(input)
		switch {
		case !ok:
			return nil, 0, ProtocolError("invalid multibulk length")
		case count > int64(r.Limits.Arguments):
			return nil, 0, r.tooLarge()
		case header == 0 || count <= 0:
			return nil, header, nil
		}
		r.checked, r.count, r.missing = header, int(count), int(count)
	}
	for ; r.missing > 0; r.missing-- {
		size, err := r.checkBulk(input[r.checked:])
		if size == 0 {
			return nil, 0, err
		}
		r.checked += size
	}
	return splitArray(input[:r.checked], r.count), r.checked, nil
}

// checkBulk returns the size of the argument that input begins with, or zero if that
// is incomplete.
func (r *Reader) checkBulk(input []byte) (int, error) {
	if len(input) == 0 {
		return 0, nil
	}
	if input[0] != '$' {
		return 0, ProtocolError(fmt.Sprintf("expected '$', got %+q", input[0]))
	}
	length, header, ok := parseLength(input)
	switch {
	case !ok || length < 0:
		return 0, ProtocolError("invalid bulk length")
	case length > int64(r.Limits.Bytes-r.checked-header-2):
		return 0, r.tooLarge()
	}
	end := header + int(length)
	switch {
	case header == 0 || len(input) < end+2:
		return 0, nil
	case input[end] != '\r' || input[end+1] != '\n':
		return 0, ProtocolError("a bulk string is longer than its length says")
	}
	return end + 2, nil
}

// parseLength reads a line such as "$12". It returns zeros while that is incomplete.
func parseLength(input []byte) (n int64, size int, ok bool) {
	first, sign := 1, int64(1)
	if len(input) > 1 && input[1] == '-' {
		first, sign = 2, -1
	}
	i := first
	for ; i < len(input) && i-first < maxDigits && '0' <= input[i] && input[i] <= '9'; i++ {
		n = 10*n + int64(input[i]-'0')
	}
	switch {
	case i == len(input):
		return 0, 0, true
	case i == first || input[i] != '\r':
		return 0, 0, false
	case i+1 == len(input):
		return 0, 0, true
	}
	return sign * n, i + 2, input[i+1] == '\n'
}

// splitArray copies the arguments out of an array that has been checked. Those of a
// small command share one allocation. Those of a large one do not, so that keeping
// one argument keeps little else.
func splitArray(input []byte, count int) []string {
	const maxShared = 2 << 10
	var shared string
	if len(input) <= maxShared {
		shared = string(input)
	}
	command := make([]string, count)
	at := bytes.IndexByte(input, '\n') + 1
	for i := range command {
		length, header, _ := parseLength(input[at:])
		from, to := at+header, at+header+int(length)
		if shared != "" {
			command[i] = shared[from:to]
		} else {
			command[i] = string(input[from:to])
		}
		at = to + 2
	}
	return command
}
