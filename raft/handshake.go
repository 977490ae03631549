package raft

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/datadir"
	"github.com/picketlock/picket/raft/internal/nodeid"
)

// Every exchange between nodes begins as an HTTP Upgrade on the API's port:
//
//	caller   GET /raft/stream, with a nonce and a proof of the secret
//	serverConn   101, with a nonce of its own
//	caller   a greeting, with a proof over both nonces
//	serverConn   a reply, with a proof over both nonces
//
// The secret never travels, and a recorded exchange opens no other. If the
// greeting asked for it, Raft's own protocol follows.
const (
	// StreamPath is where ServePeer must be reachable.
	StreamPath = "/raft/stream"
	// FromHeader names the node that sent a request.
	FromHeader = "Picket-From"

	protocol         = "picket-raft/1"
	nonceHeader      = "Picket-Nonce"
	proofHeader      = "Picket-Proof"
	maxHandshake     = 64 << 10
	handshakeTimeout = 2 * time.Second
	joinTimeout      = 10 * time.Second // a join takes a few commits
)

type purpose string

const (
	purposeHello purpose = "hello"
	purposeJoin  purpose = "join"
	purposeRaft  purpose = "raft"
)

type greeting struct {
	Proof   string  `json:"proof"`
	Purpose purpose `json:"purpose"`
	Cluster string  `json:"cluster"`
	// To is the node that a Raft connection is meant for.
	To hraft.ServerID `json:"to,omitempty"`
	// From, Address and Joined describe a node that asks to join.
	From    hraft.ServerID `json:"from"`
	Address string         `json:"address"`
	Joined  bool           `json:"joined"`
}

type reply struct {
	Proof   string         `json:"proof"`
	ID      hraft.ServerID `json:"id"`
	Version string         `json:"version"`
	// Empty says that the node has no part in any cluster yet. Its founding is
	// then what its flags ask for.
	Empty bool `json:"empty"`
	datadir.Founding
	Peers  []Peer `json:"peers"`
	Leader Peer   `json:"leader"`
	// Applied is zero unless the node leads, and is current.
	Applied uint64 `json:"applied"`
	Refusal string `json:"refusal,omitempty"`
	Removed bool   `json:"removed,omitempty"`
}

// refusal is an answer from a peer that an operator should hear of.
type refusal string

func (r refusal) Error() string { return string(r) }

const errSecret = refusal("the two nodes do not have the same --cluster-secret-file")

func (n *Node) proof(step string, nonces ...string) string {
	mac := hmac.New(sha256.New, n.config.Secret)
	fmt.Fprintf(mac, "%s %s %q", protocol, step, nonces)
	return hex.EncodeToString(mac.Sum(nil))
}

func (n *Node) proves(proof, step string, nonces ...string) bool {
	return hmac.Equal([]byte(proof), []byte(n.proof(step, nonces...)))
}

// call greets a peer and hangs up.
func (n *Node) call(ctx context.Context, to Peer, why purpose) (*reply, error) {
	conn, r, err := n.dialPeer(ctx, to, greeting{Purpose: why})
	if err == nil {
		conn.Close()
	}
	return r, err
}

// dialPeer dials a peer. There may be a reply even with an error.
func (n *Node) dialPeer(ctx context.Context, to Peer, g greeting) (net.Conn, *reply, error) {
	timeout := handshakeTimeout
	if g.Purpose == purposeJoin {
		timeout = joinTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := n.config.Dial(ctx, to)
	if err != nil {
		return nil, nil, err
	}
	id := n.storage.identity()
	g.Cluster, g.From, g.Joined, g.Address = id.Cluster, n.id, id.Joined, n.config.addressOf(n.config.Name)
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	r, err := n.clientHandshake(conn, to, &g)
	if !keep() {
		return nil, nil, ctx.Err()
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

func (n *Node) clientHandshake(conn net.Conn, to Peer, g *greeting) (*reply, error) {
	req, err := http.NewRequest(http.MethodGet, "http://"+to.Address+StreamPath, nil)
	if err != nil {
		return nil, err
	}
	ours := rand.Text()
	req.Header = http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {protocol},
		FromHeader: {n.config.Name}, nonceHeader: {ours}, proofHeader: {n.proof("upgrade", ours)},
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
	case resp.StatusCode != http.StatusSwitchingProtocols:
		return nil, refusal(fmt.Sprintf("it answered %q: check --peers, and that all nodes or none have --tls-cert", resp.Status))
	}
	theirs := resp.Header.Get(nonceHeader)
	g.Proof = n.proof("greeting", ours, theirs)
	if err := json.NewEncoder(conn).Encode(g); err != nil {
		return nil, err
	}
	var r reply
	if err := readLine(in, &r); err != nil {
		return nil, err
	}
	if !n.proves(r.Proof, "reply", ours, theirs) {
		return nil, errSecret
	}
	if nodeid.Name(r.ID) != to.Name {
		return nil, refusal(fmt.Sprintf("the node at that address is %s: check --peers", nodeid.Name(r.ID)))
	}
	return &r, nil
}

func readLine[T greeting | reply](in *bufio.Reader, into *T) error {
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
func (n *Node) ServePeer(w http.ResponseWriter, req *http.Request) error {
	theirs := req.Header.Get(nonceHeader)
	if req.Header.Get("Upgrade") != protocol || req.Header.Get("Authorization") != "" || !n.proves(req.Header.Get(proofHeader), "upgrade", theirs) {
		return ErrNotPeer
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return ErrNotPeer
	}
	if !n.serverHandshake(conn, theirs) {
		conn.Close()
	}
	return nil
}

// serverHandshake reports whether Raft has taken the connection.
func (n *Node) serverHandshake(conn net.Conn, theirs string) bool {
	ctx, cancel := context.WithTimeout(n.alive, joinTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	ours := rand.Text()
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n%s: %s\r\n\r\n", protocol, nonceHeader, ours)
	var g greeting
	if readLine(bufio.NewReader(io.LimitReader(conn, maxHandshake)), &g) != nil || !n.proves(g.Proof, "greeting", theirs, ours) {
		return false
	}
	r := n.respond(ctx, &g)
	r.Proof = n.proof("reply", theirs, ours)
	if json.NewEncoder(conn).Encode(r) != nil || g.Purpose != purposeRaft || r.Refusal != "" || !keep() {
		return false
	}
	return n.streams.enqueue(conn)
}

func (n *Node) respond(ctx context.Context, g *greeting) *reply {
	r := n.describe()
	switch {
	case g.Purpose == purposeHello:
	case g.Cluster != n.Cluster() || g.Cluster == "":
		notify(n.recheck)
		if r.Refusal = "it belongs to another cluster: check --peers, or empty the data folder of the node that is wrong"; r.Empty {
			r.Refusal = "it has not found the cluster yet"
		}
	case g.Purpose == purposeJoin:
		if err := n.handleJoin(ctx, g); err != nil && !errors.Is(err, ErrNotApplied) {
			r.Refusal, r.Removed = err.Error(), errors.Is(err, errRemoved)
		}
	case g.Purpose != purposeRaft:
		r.Refusal = fmt.Sprintf("it runs %s, which does not know %q", r.Version, g.Purpose)
	case g.To != n.id:
		r.Refusal = "it is not that member: its data folder was replaced"
	}
	return r
}

func (n *Node) describe() *reply {
	view := n.View()
	r := &reply{ID: n.id, Version: n.config.Version, Peers: n.config.Peers, Leader: view.Leader, Empty: n.empty(), Founding: n.storage.identity().Founding}
	if r.Empty {
		r.Founding = datadir.Founding{TokenFloor: n.config.TokenFloor, HoldOff: n.config.HoldOff}
	}
	if view.Local() && view.leaderTerm.open.Load() {
		r.Applied = n.machine.appliedIndex()
	}
	return r
}
