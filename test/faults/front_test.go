package faults

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// front stands between one Go client and the cluster, with a proxy for each
// node, or with one balancer for them all. It puts the client's batches on the
// wire, where they are recorded and meet mishaps like any other request.
type front struct {
	wire    *wire
	servers []*httptest.Server

	mu     sync.Mutex
	rng    *rand.Rand
	thawed chan struct{} // nil unless frozen
}

func newFront(w *wire, rng *rand.Rand, balanced bool) *front {
	f := &front{wire: w, rng: rng}
	if balanced {
		f.serve(w.nodes)
		return f
	}
	for _, n := range w.nodes {
		f.serve(nodes{n})
	}
	return f
}

// serve starts a proxy that gives each request to the next of some nodes. It makes
// no health checks, so a dead or paused node keeps its turn.
func (f *front) serve(behind nodes) {
	var turn atomic.Int64
	next := func() *testcluster.Node { return behind[int(turn.Add(1))%len(behind)] }
	routes := http.NewServeMux()
	routes.Handle("GET /", &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(must.Get(url.Parse(next().URL))) },
		Transport:    f.wire.h2.Transport,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	routes.HandleFunc("POST /v1/batch", func(out http.ResponseWriter, in *http.Request) { f.relay(out, in, next()) })
	server := httptest.NewUnstartedServer(routes)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	f.servers = append(f.servers, server)
}

func (f *front) endpoints() (urls []string) {
	for _, server := range f.servers {
		urls = append(urls, server.URL)
	}
	return urls
}

func (f *front) relay(out http.ResponseWriter, in *http.Request, n *testcluster.Node) {
	var batch api.Batch
	if json.NewDecoder(in.Body).Decode(&batch) != nil {
		panic(http.ErrAbortHandler)
	}
	for _, call := range batch.Calls {
		if call.Acquire != nil {
			call.Acquire.Label = call.Acquire.ID
		}
	}
	f.mu.Lock()
	rng := split(f.rng)
	f.mu.Unlock()

	f.await(in.Context())
	err := f.wire.send(in.Context(), rng, request{n, batch.Calls, true}, func(answer *api.Answer) {
		f.await(in.Context())
		out.Header().Set("Picket-Node", n.Name)
		if leader := f.wire.leader.Load(); leader != nil {
			out.Header().Set("Picket-Leader", *leader)
		}
		if json.NewEncoder(out).Encode(answer) == nil {
			out.(http.Flusher).Flush()
		}
	})
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

// freeze holds back all of the client's calls and answers, in silence.
func (f *front) freeze() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.thawed = make(chan struct{})
}

func (f *front) thaw() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.thawed != nil {
		close(f.thawed)
		f.thawed = nil
	}
}

func (f *front) await(ctx context.Context) {
	f.mu.Lock()
	thawed := f.thawed
	f.mu.Unlock()
	if thawed != nil {
		select {
		case <-thawed:
		case <-ctx.Done():
		}
	}
}
