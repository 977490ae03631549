package client_test

import (
	"context"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// picker chooses among targets at random, as a balancer seems to when other
// clients use it too.
type picker struct {
	mu      sync.Mutex
	rng     *rand.Rand
	targets []string
}

func newPicker(targets []string) *picker {
	return &picker{rng: rand.New(rand.NewPCG(1, 2)), targets: targets}
}

func (p *picker) pick() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.targets[p.rng.IntN(len(p.targets))]
}

func (p *picker) set(targets ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.targets = targets
}

// httpFront describes a proxy that balances each request.
type httpFront struct {
	http2   bool // speak only HTTP/2, instead of only HTTP/1.1
	buffers bool // hold each reply back until it is complete
	// older hides what the first release does not send: the cluster's id in a
	// header, and the spaces that keep a waiting batch alive.
	older       bool
	prefix      string
	idleTimeout time.Duration
}

type httpBalancer struct {
	*picker
	url      string
	batches  atomic.Int64
	timeouts atomic.Int64
}

func (s *simulation) httpBalancer(front httpFront, targets ...string) *httpBalancer {
	b := &httpBalancer{picker: newPicker(targets)}
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", b.pick() },
		Transport: &http.Transport{DialContext: s.dial, DisableKeepAlives: true},
		ErrorLog:  log.New(io.Discard, "", 0), FlushInterval: -1,
	}
	handler := func(w http.ResponseWriter, r *http.Request) {
		if r.Method == "PRI" {
			http.Error(w, "<html>", http.StatusBadRequest)
			return
		}
		if r.URL.Path == "/v1/batch" {
			b.batches.Add(1)
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		out := &frontWriter{ResponseWriter: w, front: front}
		if front.idleTimeout > 0 {
			out.idle = time.AfterFunc(front.idleTimeout, func() { b.timeouts.Add(1); cancel() })
			defer out.idle.Stop()
		}
		if front.buffers {
			out.ResponseWriter = httptest.NewRecorder()
		}
		proxy.ServeHTTP(out, r.WithContext(ctx))
		if whole, ok := out.ResponseWriter.(*httptest.ResponseRecorder); ok {
			for name, values := range whole.Header() {
				w.Header()[name] = values
			}
			w.WriteHeader(whole.Code)
			_, _ = whole.Body.WriteTo(w)
		}
	}
	listener := s.listen()
	server := &http.Server{Protocols: new(http.Protocols), Handler: http.StripPrefix(front.prefix, http.HandlerFunc(handler))}
	server.Protocols.SetHTTP1(!front.http2)
	server.Protocols.SetUnencryptedHTTP2(front.http2)
	go func() { _ = server.Serve(listener) }() // it fails only at Close
	s.t.Cleanup(func() { server.Close() })
	b.url = "http://" + listener.Addr().String() + front.prefix
	return b
}

type frontWriter struct {
	http.ResponseWriter
	front httpFront
	idle  *time.Timer
}

func (w *frontWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *frontWriter) WriteHeader(status int) {
	if w.front.older {
		w.Header().Del("Picket-Cluster")
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *frontWriter) Write(p []byte) (int, error) {
	if w.front.older && strings.Trim(string(p), " ") == "" {
		return len(p), nil
	}
	if w.idle != nil {
		w.idle.Reset(w.front.idleTimeout)
	}
	return w.ResponseWriter.Write(p)
}

// tcpBalancer balances each connection, as a Kubernetes service does.
func (s *simulation) tcpBalancer(targets ...string) (address string) {
	listener, nodes := s.listen(), newPicker(targets)
	s.t.Cleanup(func() { listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := s.dialFrom("", nodes.pick()); err != nil {
				near.Close()
			} else {
				go pipe(near, far)
				go pipe(far, near)
			}
		}
	}()
	return listener.Addr().String()
}

// dnsName returns a new host name that has the addresses of the targets.
func (s *simulation) dnsName(targets ...string) string {
	name := "picket" + strings.Repeat("x", len(s.hosts)) + ".test"
	for _, target := range targets {
		s.hosts[name] = append(s.hosts[name], netip.MustParseAddrPort(target).Addr())
	}
	return name
}

func (s *simulation) lookup(_ context.Context, _, host string) ([]netip.Addr, error) {
	if s.hosts[host] == nil {
		return nil, &net.DNSError{Name: host, Err: "no such host", IsNotFound: true}
	}
	return s.hosts[host], nil
}
