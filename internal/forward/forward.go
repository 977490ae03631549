// Package forward takes a follower's calls to the leader.
//
// It replays the public HTTP API over HTTP/2: calls on locks go as one
// POST /v1/batch, and tasks on members by their own routes. A request carries
// the caller's own API key, so it has the caller's rights and no more. Its
// Picket-From header tells the receiver to make one attempt and not to forward
// it again. Picket-From-Proof shows that a peer sent it, so that the call is
// not counted twice. Picket-Cluster makes a node of another cluster refuse it.
//
// Redis commands go another way, since they come one small batch at a time from
// many connections: all share one stream to the leader (redis.go).
//
// The package never retries. Its job is to tell the service whether a failed
// request can have reached the leader: one that never got a connection was not
// applied, and the outcome of any other is unknown.
package forward

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/calljson"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/raft"
)

const (
	// ClusterHeader carries a cluster's id.
	ClusterHeader = "Picket-Cluster"
	// ProofHeader carries the forwarding node's Identity.PeerProof.
	ProofHeader = "Picket-From-Proof"
)

// Identity names the forwarding node.
type Identity interface {
	Name() string
	Cluster() string
	PeerProof() string
	Redis() redislog.Node
}

// Dialer opens a connection to a peer, for HTTP/2.
type Dialer func(ctx context.Context, to raft.Peer) (net.Conn, error)

// Client is a service.Forwarder. It is safe for concurrent use, and needs no
// Close: its connections end with the leader's term.
type Client struct {
	// MaxLinks is how many keys get a connection of their own. Further keys share
	// one. Set it before the first call.
	MaxLinks int

	self Identity
	dial Dialer
	tls  bool

	mu         sync.Mutex
	term       context.Context            // the Leader.Current that transports were made for
	transports map[string]*http.Transport // by the name of the caller's key
	redis      *redisLink                 // the latest
}

// New returns a client. tls says whether dial makes TLS connections.
func New(self Identity, dial Dialer, tls bool) *Client {
	return &Client{MaxLinks: defaultMaxLinks, self: self, dial: dial, tls: tls}
}

// Calls implements service.Forwarder.
func (c *Client) Calls(ctx context.Context, to service.Leader, from *service.Caller, calls []api.Call, answers service.Sink) error {
	batch := make([]any, len(calls))
	for i := range calls {
		batch[i] = calljson.Value(&calls[i])
	}
	resp, err := c.send(ctx, c.transportFor(to, from), to.Peer, from, message{http.MethodPost, "/v1/batch", map[string][]any{"calls": batch}})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answered := make([]bool, len(calls))
	reply := &replyReader{body: resp.Body, answers: answers, takeTurn: func() bool { return from.TakeTurn(ctx, nil) }}
	for lines := json.NewDecoder(reply); ; {
		a := new(api.Answer)
		if lines.Decode(a) != nil || a.Index < 0 || a.Index >= len(calls) || answered[a.Index] {
			return nil
		}
		answered[a.Index] = true
		if reply.unanswered > largeAnswer { // drop the decoder's buffer, which a wait would keep
			_, _ = reply.ahead.ReadFrom(lines.Buffered()) // cannot fail
			lines = json.NewDecoder(reply)
		}
		reply.unanswered = 0
		answers.Add(a)
	}
}

// largeAnswer is the size from which an answer is decoded in a turn of its key.
const largeAnswer = 32 << 10

// replyReader reads the leader's answers. It sends on those so far before it waits
// for more.
type replyReader struct {
	body       io.Reader
	answers    service.Sink
	takeTurn   func() bool
	ahead      bytes.Buffer // what an earlier decoder read but did not use
	unanswered int          // bytes read since the last answer
}

func (r *replyReader) Read(p []byte) (n int, err error) {
	p = p[:min(len(p), largeAnswer)]
	if r.ahead.Len() > 0 {
		return r.ahead.Read(p)
	}
	r.answers.Flush()
	if r.unanswered > largeAnswer && !r.takeTurn() {
		return 0, context.Canceled
	}
	n, err = r.body.Read(p)
	r.unanswered += n
	return n, err
}

// Members implements service.Forwarder.
func (c *Client) Members(ctx context.Context, to service.Leader, from *service.Caller, task service.MemberTask) (*api.Cluster, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	via := c.transportFor(to, from)
	if task.Op != service.ListMembers {
		// The change may end the term, and its reply must still arrive.
		via = c.newTransport(ctx, to.Peer)
	}
	resp, err := c.send(ctx, via, to.Peer, from, memberMessage(task))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var cluster api.Cluster
	if json.NewDecoder(resp.Body).Decode(&cluster) != nil {
		return nil, raft.ErrUnknown
	}
	if cluster.Format == 0 { // the leader's release knows only format 1
		cluster.Format = 1
		for i, member := range cluster.Members {
			if member.Name == cluster.Leader {
				cluster.Members[i].MaxFormat = 1
			}
		}
	}
	return &cluster, nil
}

// message is a request for the leader.
type message struct {
	method, path string
	body         any // nil for none
}

func memberMessage(task service.MemberTask) message {
	switch task.Op {
	case service.AddMember:
		return message{http.MethodPost, "/v1/members", task.MemberRequest}
	case service.RemoveMember:
		return message{http.MethodDelete, "/v1/members/" + url.PathEscape(task.Name), nil}
	case service.TransferLeadership:
		return message{http.MethodPost, "/v1/leader", api.MemberRequest{Name: task.Name}}
	default:
		return message{http.MethodGet, "/v1/members", nil}
	}
}

// send returns the leader's reply if that is a 200, and otherwise an error as
// service.Forwarder describes.
func (c *Client) send(ctx context.Context, via *http.Transport, leader raft.Peer, from *service.Caller, m message) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := c.newRequest(ctx, leader, from, m)
	if err != nil {
		return nil, raft.ErrNotApplied
	}
	resp, err := via.RoundTrip(req)
	switch {
	case err != nil && !connected.Load():
		return nil, raft.ErrNotApplied
	case err != nil:
		return nil, raft.ErrUnknown
	case resp.StatusCode == http.StatusOK:
		return resp, nil
	}
	defer resp.Body.Close()
	var reply api.ErrorReply
	if json.NewDecoder(resp.Body).Decode(&reply) != nil || reply.Error == nil {
		return nil, raft.ErrUnknown
	}
	return nil, reply.Error
}

func (c *Client) newRequest(ctx context.Context, leader raft.Peer, from *service.Caller, m message) (*http.Request, error) {
	var body bytes.Buffer
	if m.body != nil {
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false) // escapes could take the body past the leader's limit
		if err := encoder.Encode(m.body); err != nil {
			return nil, err
		}
	}
	scheme := "http://"
	if c.tls {
		scheme = "https://"
	}
	req, err := http.NewRequestWithContext(ctx, m.method, scheme+leader.Address+m.path, &body)
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{raft.FromHeader: {c.self.Name()}, ClusterHeader: {c.self.Cluster()}, ProofHeader: {c.self.PeerProof()}}
	if from.Secret != "" {
		req.Header.Set("Authorization", "Bearer "+from.Secret)
	}
	return req, nil
}
