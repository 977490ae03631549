// Package redistest is a raw Redis client for tests. It never retries, reconnects
// or sends a command of its own, so a test sees exactly what the server did.
//
//	c := redistest.Dial(t, node.RedisAddress, nil)
//	c.Want("+OK", "SET", "a", "me", "NX")
//
// Methods that return an error suit any goroutine. The others end the test if they
// cannot do their job, so they belong on the test's goroutine.
package redistest

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// Client is one connection.
type Client struct {
	net.Conn
	// Timeout bounds each Send and Receive. It begins as testcluster.Patience.
	Timeout time.Duration

	reader *bufio.Reader
	t      testing.TB
}

// Dial connects until the test ends. config is nil for no TLS.
func Dial(t testing.TB, address string, config *tls.Config) *Client {
	t.Helper()
	c, err := Connect(t.Context(), address, config)
	if err != nil {
		t.Fatal(err)
	}
	return Over(t, c.Conn)
}

// Over uses a connection that the test has made, until the test ends.
func Over(t testing.TB, conn net.Conn) *Client {
	t.Cleanup(func() { conn.Close() })
	return &Client{Conn: conn, Timeout: testcluster.Patience, reader: bufio.NewReader(conn), t: t}
}

// Connect is Dial for any goroutine. The caller closes the client, and uses only
// the methods that return an error.
func Connect(ctx context.Context, address string, config *tls.Config) (*Client, error) {
	dial := new(net.Dialer).DialContext
	if config != nil {
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &Client{Conn: conn, Timeout: testcluster.Patience, reader: bufio.NewReader(conn)}, nil
}

// Send writes commands, all at once.
func (c *Client) Send(commands ...[]string) error {
	var out []byte
	for _, command := range commands {
		out = resp.Bulks(command...).Append(out, false)
	}
	if err := c.SetWriteDeadline(time.Now().Add(c.Timeout)); err != nil {
		return err
	}
	_, err := c.Write(out)
	return err
}

// Receive reads one reply or message. An error from the server is a reply.
func (c *Client) Receive() (resp.Value, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.Timeout)) // on a closed connection, replies may still be buffered
	return ReadValue(c.reader)
}

// Do sends one command and reads one reply.
func (c *Client) Do(command ...string) (resp.Value, error) {
	if err := c.Send(command); err != nil {
		return resp.Null, err
	}
	return c.Receive()
}

// Must is Do for a connection that must work.
func (c *Client) Must(command ...string) resp.Value {
	c.t.Helper()
	reply, err := c.Do(command...)
	if err != nil {
		c.t.Fatalf("%.80q: %v", command, err)
	}
	return reply
}

// Want sends a command, and checks its reply as Next does.
func (c *Client) Want(want string, command ...string) {
	c.t.Helper()
	if got := Format(c.Must(command...)); !matches(got, want) {
		c.t.Fatalf("%.80q: got %.400s, want %s", command, got, want)
	}
}

// Next reads one reply for each want, and compares its Format. A want that ends
// in "..." gives only the beginning.
func (c *Client) Next(wants ...string) {
	c.t.Helper()
	for i, want := range wants {
		reply, err := c.Receive()
		if err != nil {
			c.t.Fatalf("reply %d: %v, want %s", i+1, err, want)
		}
		if got := Format(reply); !matches(got, want) {
			c.t.Fatalf("reply %d: got %.400s, want %s", i+1, got, want)
		}
	}
}

func matches(got, want string) bool {
	prefix, open := strings.CutSuffix(want, "...")
	return got == want || open && strings.HasPrefix(got, prefix)
}

// WantClosed checks that the server closes the connection, with nothing more to say.
func (c *Client) WantClosed() {
	c.t.Helper()
	if reply, err := c.Receive(); !errors.Is(err, io.EOF) {
		c.t.Fatalf("got %.400s, %v; want the connection closed", Format(reply), err)
	}
}
