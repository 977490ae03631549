package redisapi

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/service"
)

const (
	// dismissGrace is how long a dismissed connection still answers what arrives.
	dismissGrace = 100 * time.Millisecond
	// flushBytes of replies are written without waiting for the rest of a pipeline.
	flushBytes = 16 << 10
	// parsedPerByte is about what a byte of buffer takes, with the commands made of it.
	parsedPerByte = 3
)

// A dismissal is why the front ends a connection.
type dismissal struct {
	// reason is a label in the metrics.
	reason string
	// refusal answers the commands that have not run.
	refusal resp.Value
}

var (
	stopping = &dismissal{"stopping", notApplied("this node is stopping")}
	noQuorum = &dismissal{"no_quorum", notApplied("this node cannot reach a leader with a quorum")}
	hungUp   = &dismissal{"hung_up", notApplied("the client has closed its end of the connection")}
	paused   = &dismissal{"paused", notApplied("this node was paused, and the command may be out of date")}
)

// conn is one client's connection.
type conn struct {
	server *Server
	number int64
	socket *socket
	stream net.Conn // socket, or TLS over it
	reader *resp.Reader
	// ctx ends the batch in progress.
	ctx    context.Context
	cancel context.CancelFunc
	// slowAt is when that batch counts as slow, by the monitor's clock, or zero for none.
	slowAt atomic.Int64

	dismissal atomic.Pointer[dismissal]
	// deadlineMu orders the read deadline that dismiss sets with those of setDeadline.
	deadlineMu sync.Mutex
	deadline   time.Time
	graceEnd   time.Time // zero until a dismissal has been noticed
	authBy     time.Time // zero once the client has authenticated

	// The monitor leaves the payloads of +switch-master for a connection that listens.
	listens       atomic.Bool
	announcement  atomic.Pointer[[]string]
	masterChanged chan struct{}

	inputKey   string
	inputBytes int // that inputKey is charged for

	// mu guards the rest. The connection's goroutine holds it except while it waits
	// for input or for a batch, and only then can a published message be written.
	mu     sync.Mutex
	out    []byte
	broken bool // a write has failed, or the client has quit
	caller service.Caller
	name   string
	// batch has the commands that are yet to run, and the database and protocol.
	batch      keyspace.Batch
	batchBytes int
	// pipelineFailed and inTransaction refuse commands: see runBatch and multi.
	pipelineFailed, inTransaction bool
	subscriptions                 *subscriptions // nil until the first
}

func newConn(s *Server, accepted net.Conn, number int64) *conn {
	c := &conn{server: s, number: number, socket: newSocket(accepted, s.unread), authBy: time.Now().Add(readTimeout)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.stream = s.config.Secure(c.socket)
	c.reader = resp.NewReader(c.stream, anonymousLimits)
	c.reader.Reserve = c.reserveInput
	c.batch.Conn = rand.Text()
	s.config.Connections.Track(accepted, http.StateNew)
	return c
}

func (c *conn) serve() {
	defer c.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.server.backend.KeysOn() {
		c.authenticate("")
	}
	var completeBy time.Time // for a command of which a part has arrived
	for !c.broken {
		count := 0
		err := c.fill(completeBy)
		if err == nil {
			count, err = c.handleBuffered()
		}
		if err != nil {
			c.refuseInput(err)
			return
		}
		switch {
		case !c.reader.Buffered():
			completeBy, c.pipelineFailed = time.Time{}, false
		case count > 0 || completeBy.IsZero():
			completeBy = time.Now().Add(readTimeout)
		}
	}
}

// handleBuffered answers every whole command that has been read, and counts them.
func (c *conn) handleBuffered() (count int, err error) {
	c.server.config.Connections.Track(c.socket.Conn, http.StateActive)
	for !c.broken {
		var command []string
		command, err = c.reader.Next()
		if command == nil {
			break
		}
		c.handle(command)
		count++
	}
	c.server.commands.Add(float64(count))
	c.runBatch()
	c.flush()
	c.server.config.Connections.Track(c.socket.Conn, http.StateIdle)
	return count, err
}

// fill waits for input, until a time unless that is zero.
func (c *conn) fill(until time.Time) error {
	c.mu.Unlock()
	defer c.mu.Lock()
	for {
		inGrace := c.setDeadline(until)
		err := c.reader.Fill()
		if inGrace || c.dismissal.Load() == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

func (c *conn) setDeadline(until time.Time) (inGrace bool) {
	c.deadlineMu.Lock()
	defer c.deadlineMu.Unlock()
	switch inGrace = c.dismissal.Load() != nil; {
	case inGrace && c.graceEnd.IsZero():
		c.graceEnd = time.Now().Add(dismissGrace)
		until = c.graceEnd
	case inGrace:
		until = c.graceEnd
	case !c.authBy.IsZero() && (until.IsZero() || until.After(c.authBy)):
		until = c.authBy
	}
	if !until.Equal(c.deadline) {
		c.deadline = until
		_ = c.socket.SetReadDeadline(until) // if this fails, so does the read
	}
	return inGrace
}

// dismiss makes the connection finish its batch in progress, refuse what else
// arrives within dismissGrace, and close. Any goroutine may call it.
func (c *conn) dismiss(why *dismissal) {
	c.deadlineMu.Lock()
	defer c.deadlineMu.Unlock()
	if c.dismissal.CompareAndSwap(nil, why) {
		c.server.disconnects.WithLabelValues(why.reason).Inc()
		_ = c.socket.SetReadDeadline(time.Now()) // wakes fill
	}
}

// refuseInput tells the client why no more of its input is read, if it can be told.
func (c *conn) refuseInput(err error) {
	_, malformed := errors.AsType[resp.ProtocolError](err)
	late := errors.Is(err, os.ErrDeadlineExceeded)
	why := c.dismissal.Load()
	switch anonymous := !c.authBy.IsZero(); {
	case malformed && anonymous:
		why = &dismissal{"protocol", resp.Error("ERR " + err.Error() + " (before AUTH)")}
	case malformed:
		why = &dismissal{"protocol", resp.Error("ERR " + err.Error())}
	case errors.Is(err, resp.ErrNoMemory):
		why = &dismissal{"memory", notApplied("large commands take up this key's share of the node's memory")}
	case !late || why != nil && !c.reader.Buffered():
		return
	case why != nil:
	case anonymous:
		why = &dismissal{"timeout", resp.Error(fmt.Sprintf("NOAUTH Authentication required within %v.", readTimeout))}
	default:
		why = &dismissal{"timeout", resp.Error(fmt.Sprintf("ERR Protocol error: the rest of the command did not arrive within %v", readTimeout))}
	}
	c.dismiss(why)
	c.reply(why.refusal)
	c.flush()
}

// reserveInput charges the caller's key for a large buffer.
func (c *conn) reserveInput(bytes int) bool {
	if c.inputBytes == 0 {
		c.inputKey = c.caller.KeyName()
	}
	switch more := bytes*parsedPerByte - c.inputBytes; {
	case more <= 0:
		c.server.input.Return(c.inputKey, -more)
	case !c.authBy.IsZero() || !c.server.input.Take(c.inputKey, more):
		return false
	}
	c.inputBytes = bytes * parsedPerByte
	return true
}

func (c *conn) reply(v resp.Value) {
	c.out = v.Append(c.out, c.batch.RESP3)
	if len(c.out) >= flushBytes {
		c.flush()
	}
}

func (c *conn) flush() {
	if len(c.out) == 0 {
		return
	}
	if _, err := c.stream.Write(c.out); err != nil {
		c.broken = true
	}
	c.out = c.out[:0]
	if cap(c.out) > flushBytes {
		c.out = nil // an idle connection keeps no large buffer
	}
}

func (c *conn) close() {
	c.cancel()
	c.subscriptions.close()
	c.reader = nil
	c.reserveInput(0)
	if secure, ok := c.stream.(interface{ CloseWrite() error }); ok {
		_ = secure.CloseWrite() // TLS's close_notify
	}
	if err := c.socket.finish(); errors.Is(err, errUnread) || errors.Is(err, os.ErrDeadlineExceeded) {
		c.server.disconnects.WithLabelValues("unread").Inc()
	}
	c.server.config.Connections.Track(c.socket.Conn, http.StateClosed)
}
