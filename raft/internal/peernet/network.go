// Package peernet connects nodes to each other: the handshake, the connections,
// and hashicorp/raft's transport with Picket's corrections.
//
// # The handshake
//
// Every connection between nodes begins as an HTTP Upgrade on the API's port, so
// a node has one address and one certificate:
//
//	client   GET /raft/stream, with a nonce and a proof of the cluster secret
//	server   101, with a nonce of its own
//	client   a Greeting, with a proof over both nonces
//	server   a Reply, with a proof over both nonces
//
// The secret is never sent, and a recorded handshake opens no other connection.
// A greeting's Purpose is to ask about the server, to join its cluster, to speak
// Raft, or to forward Redis commands. In the last two cases that protocol follows
// the reply.
//
// Both sides also give the highest format that they read. A new format adds
// fields to these messages, and leaves the protocol's name and its proofs alone.
// So any two releases can prove the secret to each other, and a mismatch of
// formats is reported as that.
//
// A Network does the handshake, and leaves what is said in it to a Host. A
// Transport carries Raft's calls over a Network, and records what the leader has
// heard from each member.
package peernet

import (
	"context"
	"net"
	"sync"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/nodeid"
)

// Peer is a node's name, and the HOST:PORT at which the others reach it.
type Peer struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// PeerAt returns the node behind one of Raft's addresses.
func PeerAt(address hraft.ServerAddress) Peer {
	id, hostPort := nodeid.Split(address)
	return Peer{Name: nodeid.Name(id), Address: hostPort}
}

// AddressOf returns the named peer's address, or "".
func AddressOf(peers []Peer, name string) string {
	for _, p := range peers {
		if p.Name == name {
			return p.Address
		}
	}
	return ""
}

// Host is the node that a Network speaks for.
type Host interface {
	// Format returns the cluster's format. A peer that cannot read it is refused.
	Format() int
	// Introduce fills in what a greeting says of its sender.
	Introduce(g *Greeting)
	// Respond answers a peer that has proved the secret.
	Respond(ctx context.Context, g *Greeting) *Reply
	// ServeRedis serves a connection for PurposeRedis, and closes it.
	ServeRedis(net.Conn)
}

// Config describes a node's end of the network.
type Config struct {
	// Peers gives this node's address, and a second address to try for others.
	Peers []Peer
	// Dial connects to a node's port, with TLS if that is on.
	Dial func(ctx context.Context, to Peer) (net.Conn, error)
	// Secrets returns the cluster secrets, at least one. Any of them is accepted,
	// and they are tried in order.
	Secrets func() [][]byte
	// MaxFormat is the highest format that this node reads.
	MaxFormat int
	Host      Host
}

// Network is a node's connections to its peers.
type Network struct {
	config   Config
	id       hraft.ServerID
	incoming chan net.Conn // connections for Raft, after their handshake
	ctx      context.Context
	cancel   context.CancelFunc

	mu   sync.Mutex
	open map[*stream]struct{} // those that outlast their handshake; nil once closed
}

// New returns the Network of the node with an id. Handshakes in progress end
// when alive does.
func New(alive context.Context, id hraft.ServerID, config Config) *Network {
	n := &Network{config: config, id: id, incoming: make(chan net.Conn), open: map[*stream]struct{}{}}
	n.ctx, n.cancel = context.WithCancel(alive)
	return n
}

// Close aborts all connections, and refuses new ones.
func (n *Network) Close() error {
	n.cancel()
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.open {
		abort(c.Conn)
	}
	n.open = nil
	return nil
}
