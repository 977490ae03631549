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
	// streamWindow is the most of a reply that a follower buffers for a caller who
	// does not read. The rest stays on the leader, where the key is charged for it.
	streamWindow    = 64 << 10
	defaultMaxLinks = 256
	idleTimeout     = time.Minute
)

// transportFor returns the transport for one key's calls to a leader. Each key has
// its own connection, so that it cannot use up another's streams or flow control.
func (c *Client) transportFor(leader service.Leader, from *service.Caller) *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.term != leader.Current {
		c.term, c.transports = leader.Current, map[string]*http.Transport{}
	}
	key := from.KeyName()
	if c.transports[key] == nil && len(c.transports) >= c.MaxLinks {
		key = "" // no key's name while keys are on
	}
	if c.transports[key] == nil {
		c.transports[key] = c.newTransport(leader.Current, leader.Peer)
	}
	return c.transports[key]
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
		DialContext: dial, DialTLSContext: dial, Protocols: &protocols, MaxConnsPerHost: 2, DisableCompression: true, IdleConnTimeout: idleTimeout,
		HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout, MaxReceiveBufferPerStream: streamWindow},
	}
}
