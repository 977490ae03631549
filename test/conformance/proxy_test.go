package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
)

// call is one call that a client sent, by a route of its own or in a batch.
type call struct {
	name    string
	ID      string   `json:"id"`
	Lock    string   `json:"lock"`
	Locks   []string `json:"locks"`
	Session string   `json:"session"`
	WaitMs  int64    `json:"wait_ms"`
	TTLMs   *int64   `json:"ttl_ms"`
	Value   *string  `json:"value"`
	Seq     uint64   `json:"seq"`
}

// callsIn names calls as a batch does. It knows only those that cases look for.
func callsIn(r *http.Request, body []byte) (calls []call) {
	var single call
	_ = json.Unmarshal(body, &single) // some routes have no body
	_, route, _ := strings.Cut(r.URL.Path, "/v1/")
	switch {
	case route == "batch":
		var batch struct{ Calls []map[string]call }
		_ = json.Unmarshal(body, &batch) // the node refuses a bad one
		for _, named := range batch.Calls {
			for name, c := range named {
				c.name = name
				calls = append(calls, c)
			}
		}
		return calls
	case r.Method != http.MethodPost:
		return nil
	case route == "sessions":
		single.name = "open_session"
	case strings.HasPrefix(route, "sessions/"):
		single.name = "renew_session"
	default:
		single.name = route
	}
	return []call{single}
}

// exchange is one request at the proxy, and the ways to answer it.
type exchange struct {
	w     http.ResponseWriter
	r     *http.Request
	body  []byte
	calls []call
	node  http.Handler
}

func (x *exchange) has(names ...string) bool {
	return slices.ContainsFunc(x.calls, func(c call) bool { return slices.Contains(names, c.name) })
}

func (x *exchange) renews() bool { return x.has("renew", "renew_session") }

func (x *exchange) waits() bool {
	return slices.ContainsFunc(x.calls, func(c call) bool { return c.name == "acquire" && c.WaitMs > 0 })
}

func (x *exchange) pass() { x.passTo(x.w) }

func (x *exchange) passTo(w http.ResponseWriter) { x.node.ServeHTTP(w, x.forwarded(x.r.Context())) }

func (x *exchange) forwarded(ctx context.Context) *http.Request {
	r := x.r.Clone(ctx)
	r.Body = io.NopCloser(bytes.NewReader(x.body))
	return r
}

// fetch lets the request take effect, and returns the whole reply unsent.
func (x *exchange) fetch() *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	x.passTo(reply)
	return reply
}

func (x *exchange) deliver(reply *httptest.ResponseRecorder) {
	maps.Copy(x.w.Header(), reply.Header())
	x.w.Header().Del("Content-Length")
	x.w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(x.w) // the client may have given up
}

// reset breaks the connection or the stream.
func (*exchange) reset() { panic(http.ErrAbortHandler) }

// hang sends nothing until the client gives up.
func (x *exchange) hang() {
	<-x.r.Context().Done()
	x.reset()
}

// hangUntil returns when the channel closes, unless the client gives up first.
func (x *exchange) hangUntil(resume <-chan struct{}) {
	select {
	case <-resume:
	case <-x.r.Context().Done():
		x.reset()
	}
}

// refuse answers as a node would, and passes nothing on.
func (x *exchange) refuse(status int, code api.Code, message string) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	_ = json.NewEncoder(x.w).Encode(api.ErrorReply{Error: &api.Error{Code: code, Message: message}}) // the client may have given up
}

// proxy stands between a client and one node, over HTTP/1.1 and HTTP/2.
type proxy struct {
	url       string
	transport *http.Transport

	mu    sync.Mutex
	node  http.Handler
	fault func(*exchange)
	seen  []*exchange
}

func startProxy(t *testing.T, nodeURL string) *proxy {
	p := &proxy{fault: (*exchange).pass, transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	p.leadTo(nodeURL)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		p.mu.Lock()
		x, fault := &exchange{w: w, r: r, body: body, calls: callsIn(r, body), node: p.node}, p.fault
		p.seen = append(p.seen, x)
		p.mu.Unlock()
		fault(x)
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(func() {
		server.Config.Close()
		p.transport.CloseIdleConnections()
	})
	p.url = server.URL
	return p
}

func (p *proxy) leadTo(nodeURL string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.node = p.handlerFor(nodeURL)
}

func (p *proxy) handlerFor(nodeURL string) http.Handler {
	node := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(nodeURL)))
	node.Transport, node.FlushInterval, node.ErrorLog = p.transport, -1, log.New(io.Discard, "", 0)
	return node
}

// inject makes fault handle each later request.
func (p *proxy) inject(fault func(*exchange)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = fault
}

// injectIf is inject for the requests that match. The others pass.
func (p *proxy) injectIf(match func(*exchange) bool, fault func(*exchange)) {
	p.inject(func(x *exchange) {
		if match(x) {
			fault(x)
		} else {
			x.pass()
		}
	})
}

func (p *proxy) heal() { p.inject((*exchange).pass) }

func (p *proxy) exchanges() []*exchange {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.seen)
}

// calls returns every attempt of the named call so far.
func (p *proxy) calls(name string) (calls []call) {
	for _, x := range p.exchanges() {
		for _, c := range x.calls {
			if c.name == name {
				calls = append(calls, c)
			}
		}
	}
	return calls
}

func having(names ...string) func(*exchange) bool {
	return func(x *exchange) bool { return x.has(names...) }
}
