package forward

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/raft"
)

const (
	dialTimeout = time.Second
	// An idle connection to the leader is pinged after pingAfter, and closed if
	// no reply comes within pingTimeout. A change of leader closes it at once.
	pingAfter   = time.Second
	pingTimeout = 2 * time.Second
)

// transportFor returns the transport that all calls to a leader share.
func (c *Client) transportFor(leader service.Leader) *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.term != leader.Current {
		c.term, c.transport = leader.Current, c.newTransport(leader.Current, leader.Peer)
	}
	return c.transport
}

// newTransport returns a transport whose connections close when lifetime is cancelled.
func (c *Client) newTransport(lifetime context.Context, leader raft.Peer) *http.Transport {
	dial := func(context.Context, string, string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(lifetime, dialTimeout)
		defer cancel()
		conn, err := c.dial(ctx, leader)
		if err == nil {
			context.AfterFunc(lifetime, func() { conn.Close() })
		}
		return conn, err
	}
	var protocols http.Protocols
	protocols.SetHTTP2(c.tls)
	protocols.SetUnencryptedHTTP2(!c.tls)
	return &http.Transport{
		DialContext: dial, DialTLSContext: dial, Protocols: &protocols, MaxConnsPerHost: 2, DisableCompression: true,
		HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
	}
}
