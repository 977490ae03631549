package peernet

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/picketlock/picket/raft/internal/nodeid"
)

const (
	// StreamPath is where ServePeer must be reachable.
	StreamPath = "/raft/stream"
	// FromHeader names the node that sent a request.
	FromHeader = "Picket-From"

	protocolFamily   = "picket-raft/"
	protocol         = protocolFamily + "1"
	nonceHeader      = "Picket-Nonce"
	proofHeader      = "Picket-Proof"
	maxHandshake     = 64 << 10
	handshakeTimeout = 2 * time.Second
	joinTimeout      = 10 * time.Second // a join takes a few commits
)

// refusal is an answer from a peer that an operator should hear of.
type refusal string

func (r refusal) Error() string { return string(r) }

// Call does a handshake with a peer, and hangs up.
func (n *Network) Call(ctx context.Context, to Peer, why Purpose) (*Reply, error) {
	conn, r, err := n.DialPeer(ctx, to, Greeting{Purpose: why})
	if err == nil {
		conn.Close()
	}
	return r, err
}

// DialPeer connects to a peer and does the handshake. A peer that refuses gives
// both a reply and an error.
func (n *Network) DialPeer(ctx context.Context, to Peer, g Greeting) (conn net.Conn, r *Reply, err error) {
	for _, s := range n.secrets() {
		if conn, r, err = n.dialWith(ctx, s, to, g); !errors.Is(err, errSecret) {
			break
		}
	}
	return conn, r, err
}

func (n *Network) dialWith(ctx context.Context, s secret, to Peer, g Greeting) (net.Conn, *Reply, error) {
	timeout := handshakeTimeout
	if g.Purpose == PurposeJoin {
		timeout = joinTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := n.config.Dial(ctx, to)
	if err != nil {
		return nil, nil, err
	}
	n.config.Host.Introduce(&g)
	g.MaxFormat = n.config.MaxFormat
	stopTimeout := context.AfterFunc(ctx, func() { conn.Close() })
	r, err := n.clientHandshake(conn, s, to, &g)
	if !stopTimeout() {
		return nil, nil, ctx.Err()
	}
	if err == nil {
		err = checkFormat(r.ID, r.MaxFormat, n.config.Host.Format())
	}
	if err == nil && r.Refusal != "" {
		err = refusal(r.Refusal)
	}
	if err != nil {
		conn.Close()
		return nil, r, err
	}
	return conn, r, nil
}

func (n *Network) clientHandshake(conn net.Conn, s secret, to Peer, g *Greeting) (*Reply, error) {
	req, err := http.NewRequest(http.MethodGet, "http://"+to.Address+StreamPath, nil)
	if err != nil {
		return nil, err
	}
	ours := rand.Text()
	req.Header = http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {protocol},
		FromHeader: {nodeid.Name(n.id)}, nonceHeader: {ours}, proofHeader: {s.proof("upgrade", ours)},
	}
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	// The two sides take turns, so the buffer never reads ahead into Raft's bytes.
	in := bufio.NewReader(io.LimitReader(conn, maxHandshake))
	resp, err := http.ReadResponse(in, req)
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode == http.StatusForbidden:
		return nil, errSecret
	case resp.StatusCode == http.StatusUpgradeRequired:
		return nil, refusal(fmt.Sprintf("it speaks %q, and this node %q: run the same release on both", resp.Header.Get("Upgrade"), protocol))
	case resp.StatusCode != http.StatusSwitchingProtocols:
		return nil, refusal(fmt.Sprintf("it answered %q: check --peers, and that all nodes or none have --tls-cert", resp.Status))
	}
	theirs := resp.Header.Get(nonceHeader)
	g.Proof = s.proof("greeting", ours, theirs)
	if err := json.NewEncoder(conn).Encode(g); err != nil {
		return nil, err
	}
	var r Reply
	if err := readLine(in, &r); err != nil {
		return nil, err
	}
	if !s.proves(r.Proof, "reply", ours, theirs) {
		return nil, errSecret
	}
	if nodeid.Name(r.ID) != to.Name {
		return nil, refusal(fmt.Sprintf("the node at that address is %s: check --peers", nodeid.Name(r.ID)))
	}
	r.MaxFormat = max(r.MaxFormat, 1)
	return &r, nil
}

func readLine[T Greeting | Reply](in *bufio.Reader, into *T) error {
	line, err := in.ReadBytes('\n')
	if err != nil {
		return err
	}
	return json.Unmarshal(line, into)
}

// ErrNotPeer refuses a caller of the Raft endpoint.
var ErrNotPeer = errors.New("this route is for the cluster's own nodes, which prove --cluster-secret-file; no API key opens it")

// ServePeer takes over a peer's request for StreamPath. If it returns
// ErrNotPeer it has written nothing.
func (n *Network) ServePeer(w http.ResponseWriter, req *http.Request) error {
	if asked := req.Header.Get("Upgrade"); asked != protocol && strings.HasPrefix(asked, protocolFamily) {
		w.Header().Set("Upgrade", protocol)
		w.WriteHeader(http.StatusUpgradeRequired)
		return nil
	}
	theirs := req.Header.Get(nonceHeader)
	s, proven := n.provenSecret(req.Header.Get(proofHeader), "upgrade", theirs)
	if req.Header.Get("Upgrade") != protocol || req.Header.Get("Authorization") != "" || !proven {
		return ErrNotPeer
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return ErrNotPeer
	}
	if !n.serverHandshake(conn, s, theirs) {
		conn.Close()
	}
	return nil
}

// serverHandshake reports whether Raft has taken the connection.
func (n *Network) serverHandshake(conn net.Conn, s secret, theirs string) bool {
	ctx, cancel := context.WithTimeout(n.ctx, joinTimeout)
	defer cancel()
	stopTimeout := context.AfterFunc(ctx, func() { conn.Close() })
	ours := rand.Text()
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n%s: %s\r\n\r\n", protocol, nonceHeader, ours)
	var g Greeting
	err := readLine(bufio.NewReader(io.LimitReader(conn, maxHandshake)), &g)
	// Invariant: the proof covers our new nonce, so a recorded greeting fails.
	if err != nil || !s.proves(g.Proof, "greeting", theirs, ours) {
		return false
	}
	r := n.reply(ctx, &g)
	r.Proof = s.proof("reply", theirs, ours)
	if err := json.NewEncoder(conn).Encode(r); err != nil || r.Refusal != "" || !stopTimeout() {
		return false
	}
	if g.Purpose == PurposeRedis {
		if tracked, err := n.track(conn); err == nil {
			n.config.Host.ServeRedis(tracked)
		}
	}
	return g.Purpose == PurposeRaft && n.enqueue(conn)
}

// reply refuses a peer that cannot read the cluster's format, whatever its
// purpose. The older release prints a refusal of any handshake as the reason why
// it is not ready.
func (n *Network) reply(ctx context.Context, g *Greeting) *Reply {
	if err := checkFormat(g.From, max(g.MaxFormat, 1), n.config.Host.Format()); err != nil {
		return &Reply{ID: n.id, MaxFormat: n.config.MaxFormat, Refusal: err.Error()}
	}
	return n.config.Host.Respond(ctx, g)
}
