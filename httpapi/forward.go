package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/raft"
)

const (
	dialTimeout = time.Second
	// A connection to the leader is pinged after a silence, and dropped if that
	// goes on. A change of leader drops it at once.
	pingAfter   = time.Second
	pingTimeout = 2 * time.Second
)

// relay holds a follower's connections to its leader.
type relay struct {
	dial func(ctx context.Context, to raft.Peer) (net.Conn, error)
	tls  bool

	mu        sync.Mutex
	view      *raft.View
	transport *http.Transport
}

// to returns a transport that lasts as long as the view.
func (rl *relay) to(view *raft.View) *http.Transport {
	rl.mu.Lock()
	defer rl.mu.Unlock()
	if rl.view != view {
		rl.view, rl.transport = view, rl.newTransport(view.Current, view.Leader)
	}
	return rl.transport
}

// newTransport returns a transport whose connections close when life ends.
func (rl *relay) newTransport(life context.Context, leader raft.Peer) *http.Transport {
	dial := func(context.Context, string, string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(life, dialTimeout)
		defer cancel()
		conn, err := rl.dial(ctx, leader)
		if err == nil {
			context.AfterFunc(life, func() { conn.Close() })
		}
		return conn, err
	}
	var protocols http.Protocols
	protocols.SetHTTP2(rl.tls)
	protocols.SetUnencryptedHTTP2(!rl.tls)
	return &http.Transport{
		DialContext: dial, DialTLSContext: dial, Protocols: &protocols, MaxConnsPerHost: 2, DisableCompression: true,
		HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
	}
}

// message is a request for the leader.
type message struct {
	method, path string
	body         any // nil for none
}

// askLeader sends a request with the caller's own key, so it carries the
// caller's rights and no more. sent says that it may have arrived.
func (s *Server) askLeader(ctx context.Context, via *http.Transport, leader raft.Peer, r *request, m message) (resp *http.Response, sent bool) {
	var encoded bytes.Buffer
	if m.body != nil {
		_ = newEncoder(&encoded).Encode(m.body) // cannot fail for these types
	}
	scheme := "http://"
	if s.relay.tls {
		scheme = "https://"
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, m.method, scheme+leader.Address+m.path, &encoded)
	if err != nil {
		return nil, false
	}
	req.Header = http.Header{raft.FromHeader: {s.node.Name()}, clusterHeader: {s.node.Cluster()}, "Authorization": r.Header["Authorization"]}
	resp, _ = via.RoundTrip(req) // whatever the failure, the leader did not answer
	return resp, connected.Load()
}

// untilViewEnds returns a context that also ends with the view.
func untilViewEnds(ctx context.Context, view *raft.View) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(view.Current, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// decodeRefusal returns the error in a reply that is not a success, or nil if it
// has none that can be read.
func decodeRefusal(resp *http.Response) *api.Error {
	var reply api.ErrorReply
	if json.NewDecoder(resp.Body).Decode(&reply) != nil {
		return nil
	}
	return reply.Error
}

// forward is one attempt, through the leader. It leaves unanswered the calls
// that are to be tried again, and reports whether the leader took them.
func (x *execution) forward(ctx context.Context, view *raft.View, calls []*call) (reached bool) {
	ctx, cancel := untilViewEnds(ctx, view)
	defer cancel()
	batch := api.Batch{Calls: make([]api.Call, len(calls))}
	for i, c := range calls {
		batch.Calls[i] = c.Call
	}
	x.out.flush()
	heard := make([]bool, len(calls))
	hear := func(a *api.Answer) {
		c := calls[a.Index]
		heard[a.Index] = true
		switch {
		case a.Error != nil && a.Error.Code == api.CodeOutcomeUnknown:
			c.mayHaveApplied = true
		case a.Error == nil || a.Error.Code != api.CodeUnavailable:
			x.answer(c, a)
		}
	}
	resp, sent := x.server.askLeader(ctx, x.server.relay.to(view), view.Leader, x.r, message{http.MethodPost, "/v1/batch", batch})
	if resp != nil {
		defer resp.Body.Close()
		x.readAnswers(resp, heard, hear)
	}
	for i, c := range calls {
		c.mayHaveApplied = c.mayHaveApplied || sent && !heard[i]
	}
	return resp != nil
}

func (x *execution) readAnswers(resp *http.Response, heard []bool, hear func(*api.Answer)) {
	if resp.StatusCode != http.StatusOK {
		if err := decodeRefusal(resp); err != nil {
			for i := range heard {
				hear(&api.Answer{Index: i, Error: err})
			}
		}
		return
	}
	for lines := json.NewDecoder(flushFirst{resp.Body, x.out}); ; {
		a := new(api.Answer)
		if lines.Decode(a) != nil || a.Index < 0 || a.Index >= len(heard) || heard[a.Index] {
			return
		}
		hear(a)
	}
}

// flushFirst passes on the answers in hand before it waits for more.
type flushFirst struct {
	io.Reader
	out answers
}

func (f flushFirst) Read(p []byte) (int, error) {
	f.out.flush()
	return f.Reader.Read(p)
}
