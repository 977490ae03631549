package client_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	must.Do(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// keyedRelay refuses requests as a node does that knows only one key.
func keyedRelay(s *simulation, key *atomic.Value) string {
	return newProxy(s.t, s, s.endpoints[0], func(w http.ResponseWriter, r *http.Request, node http.Handler) {
		if r.URL.Path != "/readyz" && r.Header.Get("Authorization") != "Bearer "+key.Load().(string) {
			http.Error(w, `{"error":{"code":"unauthenticated","message":"the API key is not known"}}`, http.StatusUnauthorized)
			return
		}
		node.ServeHTTP(w, r)
	})
}

func TestKeyFileIsReadAgain(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		var key atomic.Value
		key.Store("first")
		file, warned := writeFile(t, filepath.Join(t.TempDir(), "key"), "\uFEFFfirst\r\n"), make(warnings, 10)
		c := s.connect(client.Config{Endpoints: []string{keyedRelay(s, &key)}, APIKeyFile: file, TTL: shortTTL, OnWarning: warned.add})
		lock := mustLock(t, c, "a")

		writeFile(t, file, "second\n")
		key.Store("second")
		mustLock(t, c, "at once")

		writeFile(t, file, "") // as an editor leaves it for a moment
		outlive(t, lock, time.Now().Add(2*shortTTL))
		warned.want(t, file, "last good")
		if len(warned) > 0 {
			t.Errorf("warned again: %v", <-warned)
		}
	})
}

func TestLostLockGivesTheCause(t *testing.T) {
	eachLease(t, func(t *testing.T, s *simulation, opts ...client.Option) {
		var key atomic.Value
		key.Store("secret")
		wire := newWireOn(t, s, s.endpoints[0])
		for _, fault := range []struct {
			endpoint, want string
			inject         func()
		}{
			{keyedRelay(s, &key), "the API key is not known", func() { key.Store("another") }},
			{wire.address, wire.address + " does not answer", func() { wire.silent.Store(true) }},
			{s.endpoints[0], "connection refused", s.nodes[0].stop},
		} {
			lock := mustLock(t, s.connect(client.Config{Endpoints: []string{fault.endpoint}, APIKey: "secret", TTL: shortTTL}), lockName(t), opts...)
			fault.inject()
			time.Sleep(shortTTL * 2 / 3)
			must.Do(t, lock.Context().Err())
			wantText(t, lock.DeadlineCause(), fault.want)
			awaitLoss(t, lock)
			wantText(t, context.Cause(lock.Context()), fault.want)
		}
	})
}

func TestDenialDoesNotSettleAnUnknownOutcome(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		var applied atomic.Bool
		relay := newRelayOn(t, s, s.endpoints[0], func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter)) {
			switch {
			case !acquires(calls):
				pass(w)
			case applied.CompareAndSwap(false, true):
				loseReply(pass)
			default:
				http.Error(w, `{"error":{"code":"unauthenticated","message":"no"}}`, http.StatusUnauthorized)
			}
		})
		_, err := s.connect(client.Config{Endpoints: []string{relay}}).Acquire(t.Context(), "a", client.ID(testcluster.NewID()))
		if code := wantError(t, err, client.ErrDenied).Code; code != api.CodeOutcomeUnknown {
			t.Errorf("got %s", code)
		}
	})
}

// A member's address can mean another host to the client than to the nodes.
func TestKeyIsNotSentToAnImpostorMember(t *testing.T) {
	simulate(t, 3, func(t *testing.T, s *simulation) {
		var asked, gotKey atomic.Bool
		impostor := hostPort(newProxy(t, s, s.endpoints[0], func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			asked.Store(true)
			gotKey.CompareAndSwap(false, r.Header.Get("Authorization") != "")
			_, _ = io.WriteString(w, "{}")
		}))
		env := s.environment()
		env.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != s.endpoints[0] {
				address = impostor
			}
			return s.dial(ctx, network, address)
		}
		c := s.connectIn(env, client.Config{Endpoints: s.endpoints[:1], APIKey: "secret", Timeout: 5 * time.Second})
		mustLock(t, c, "a")
		s.nodes[0].stop()
		_, err := c.Inspect(t.Context(), "a")
		if wantError(t, err, client.ErrUnavailable); !asked.Load() || gotKey.Load() {
			t.Errorf("the impostor was asked: %v, and got the key: %v", asked.Load(), gotKey.Load())
		}
	})
}

func TestChangeOfAuthority(t *testing.T) {
	cluster := testcluster.Start(t, testcluster.Config{Nodes: 1, TLS: true})
	next := testcluster.New(t, testcluster.Config{Nodes: 1, TLS: true}) // only for its certificate
	pem := func(c *testcluster.Cluster) string { return string(must.Get(os.ReadFile(c.CAFile))) }
	file := writeFile(t, filepath.Join(t.TempDir(), "ca.pem"), pem(cluster))
	c := connect(t, client.Config{Endpoints: []string{cluster.Nodes[0].Listen}, CAFile: file})
	stale := connect(t, client.Config{Endpoints: cluster.Endpoints(), TLS: cluster.ClientTLS})
	lock, staleLock := mustLock(t, c, "a"), mustLock(t, stale, "b")

	writeFile(t, file, pem(cluster)+pem(next))
	cluster.Nodes[0].Flags = next.Nodes[0].Flags
	cluster.Nodes[0].Restart()
	must.Do(t, lock.Unlock(t.Context()))
	wantText(t, staleLock.Unlock(t.Context()), "certificate")
}

func TestHTTP1ProxyWithTLS(t *testing.T) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: hostPort(endpoints[0])})
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	proxy.Transport = transport
	front := httptest.NewTLSServer(proxy)
	t.Cleanup(front.Close)
	c, name := connect(t, client.Config{Endpoints: []string{front.URL}, TLS: front.Client().Transport.(*http.Transport).TLSClientConfig}), lockName(t)
	holder := mustLock(t, c, name)
	waiter := lockLater(t.Context(), c, name)
	awaitCounts(t, c, name, 1, 1)
	must.Do(t, holder.Unlock(t.Context())) // so the wait has not taken the only socket
	granted(t, waiter)
	must.Do(t, c.Close())
}

// tunnel is the HTTPS_PROXY of this process, which net/http reads only once. Only
// the tunnel knows the host that it leads to, so nothing can bypass it.
func tunnel(w http.ResponseWriter, r *http.Request) {
	port, known := strings.CutPrefix(r.Host, "behind-the-tunnel.test:")
	if !known || r.Method != http.MethodConnect {
		http.Error(w, "no such host", http.StatusBadGateway)
		return
	}
	far, err := net.Dial("tcp", "127.0.0.1:"+port)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(near, far); near.Close() }()
	_, _ = io.Copy(far, near)
}

func TestHTTPSProxy(t *testing.T) {
	cluster := testcluster.Start(t, testcluster.Config{Nodes: 1, TLS: true, Flags: []string{"--allowed-hosts", "behind-the-tunnel.test"}})
	endpoint := strings.Replace(cluster.Nodes[0].Listen, "127.0.0.1", "behind-the-tunnel.test", 1)
	c := connect(t, client.Config{Endpoints: []string{endpoint}, CAFile: cluster.CAFile, TLS: &tls.Config{ServerName: "localhost"}})
	must.Do(t, mustLock(t, c, "a").Unlock(t.Context()))
}
