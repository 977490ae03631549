//go:build linux

package proxies

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// A TCP balancer can give the client's calls to a node that completes the HTTP/2
// handshake and then freezes, while its probes reach a healthy node. The client must
// repeat its wait before an HTTP/2 ping finds the dead connection, after 10 s.
func TestWaitIsRepeatedIfItsConnectionNeverReplies(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	var frozen atomic.Bool
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go forwardUntilFirstAcquire(caller, node.Listen, &frozen)
		}
	}()
	c := must.Get(client.New(client.Config{Endpoints: []string{listener.Addr().String()}}))
	defer c.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
	defer cancel()
	if _, err := c.Lock(ctx, "a", client.TTL(time.Minute)); err != nil || !frozen.Load() {
		t.Errorf("Lock gave %v, and a connection froze: %t", err, frozen.Load())
	}
}

// forwardUntilFirstAcquire drops the first acquire of all, and the rest of its connection's requests.
func forwardUntilFirstAcquire(caller net.Conn, address string, frozen *atomic.Bool) {
	defer caller.Close()
	node, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer node.Close()
	go func() { _, _ = io.Copy(caller, node) }()
	var to io.Writer = node
	for buffer := make([]byte, 64<<10); ; {
		n, err := caller.Read(buffer)
		if err != nil {
			return
		}
		if before, _, found := bytes.Cut(buffer[:n], []byte(`"acquire"`)); found && frozen.CompareAndSwap(false, true) {
			_, _ = node.Write(before) // which may include the handshake
			to = io.Discard
		}
		_, _ = to.Write(buffer[:n]) // a failure ends the caller's requests too
	}
}
