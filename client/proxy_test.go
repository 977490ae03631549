package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/picketlock/picket/api"
)

func hostPort(endpoint string) string { return strings.TrimPrefix(endpoint, "http://") }

// wire is a TCP proxy to a node, which a test can silence or cut.
type wire struct {
	address  string
	accepted atomic.Int64
	silent   atomic.Bool // accept connections, and pass nothing either way

	mu    sync.Mutex
	conns []net.Conn
}

func newWire(t *testing.T, endpoint string) *wire { return newWireOn(t, loopback{}, endpoint) }

func newWireOn(t *testing.T, on network, endpoint string) *wire {
	listener := on.listen()
	w := &wire{address: listener.Addr().String()}
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			w.accepted.Add(1)
			far, err := on.dial(context.Background(), "tcp", hostPort(endpoint))
			w.mu.Lock()
			if w.conns = append(w.conns, near); err == nil {
				w.conns = append(w.conns, far)
				copying.Go(func() { w.copy(near, far) })
				copying.Go(func() { w.copy(far, near) })
			} else if !w.silent.Load() {
				near.Close()
			}
			w.mu.Unlock()
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		w.cut()
		copying.Wait()
	})
	return w
}

func (w *wire) copy(to, from net.Conn) {
	buf := make([]byte, 16<<10)
	for {
		n, err := from.Read(buf)
		if !w.silent.Load() {
			if _, failed := to.Write(buf[:n]); err != nil || failed != nil {
				to.Close()
			}
		}
		if err != nil {
			return
		}
	}
}

// cut closes the connections made so far.
func (w *wire) cut() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, conn := range w.conns {
		conn.Close()
	}
	w.conns = nil
}

func (w *wire) mend() {
	w.silent.Store(false)
	w.cut()
}

// A tamper decides the fate of one batch. pass sends it on to the real node,
// and writes the reply to its argument.
type tamper func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter))

// newRelay returns the endpoint of an HTTP/2 proxy that shows each batch to f.
func newRelay(t *testing.T, endpoint string, f tamper) string {
	return newRelayOn(t, loopback{}, endpoint, f)
}

func newRelayOn(t *testing.T, on network, endpoint string, f tamper) string {
	return newProxy(t, on, endpoint, func(w http.ResponseWriter, r *http.Request, node http.Handler) {
		f(w, callsOf(r), func(w http.ResponseWriter) { node.ServeHTTP(w, r) })
	})
}

// callsOf returns the calls of a batch, and leaves its body to be read again.
func callsOf(r *http.Request) []api.Call {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	var batch api.Batch
	_ = json.Unmarshal(body, &batch) // other routes have no calls
	return batch.Calls
}

type connectionKey struct{}

// connectionOf returns the connection by which a request reached a newProxy.
func connectionOf(r *http.Request) net.Conn { return r.Context().Value(connectionKey{}).(net.Conn) }

func newProxy(t *testing.T, on network, endpoint string, f func(w http.ResponseWriter, r *http.Request, node http.Handler)) string {
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: &h2c, DialContext: on.dial}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: hostPort(endpoint)})
	proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = transport, -1, log.New(io.Discard, "", 0)
	relay := &httptest.Server{Listener: on.listen(), Config: &http.Server{
		Protocols: &h2c, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f(w, r, proxy) }),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, conn)
		},
	}}
	relay.Start()
	t.Cleanup(func() {
		relay.CloseClientConnections()
		relay.Close()
		transport.CloseIdleConnections()
	})
	return relay.URL
}

func acquires(calls []api.Call) bool { return len(calls) > 0 && calls[0].Acquire != nil }
func releases(calls []api.Call) bool { return len(calls) > 0 && calls[0].Release != nil }

// loseReply lets a batch take effect, and resets its stream.
func loseReply(pass func(http.ResponseWriter)) {
	pass(httptest.NewRecorder())
	panic(http.ErrAbortHandler)
}
