package peernet

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/nodeid"
)

// testHost is a node of a cluster in some format. It accepts every greeting.
type testHost struct {
	id                hraft.ServerID
	format, maxFormat int
}

func (h testHost) Format() int            { return h.format }
func (testHost) ServeRedis(conn net.Conn) { conn.Close() }
func (h testHost) Introduce(g *Greeting)  { g.From = h.id }

func (h testHost) Respond(context.Context, *Greeting) *Reply {
	return &Reply{ID: h.id, MaxFormat: h.maxFormat}
}

func newNetwork(t *testing.T, host testHost, secrets ...string) *Network {
	n := New(t.Context(), host.id, Config{
		Host: host, MaxFormat: host.maxFormat,
		Dial: func(ctx context.Context, to Peer) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", to.Address)
		},
		Secrets: func() (saved [][]byte) {
			for _, s := range secrets {
				saved = append(saved, []byte(s))
			}
			return saved
		},
	})
	t.Cleanup(func() { n.Close() })
	return n
}

// serve returns the address of a server for whichever Network current returns.
func serve(t *testing.T, current func() *Network) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if current().ServePeer(w, r) != nil {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func hello(t *testing.T, from, to *Network) error {
	_, err := from.Call(t.Context(), Peer{nodeid.Name(to.id), serve(t, func() *Network { return to })}, PurposeHello)
	return err
}

func TestRecordedGreetingOpensNothing(t *testing.T) {
	n := newNetwork(t, testHost{"n1/id", 1, 1}, "the secret")
	s := n.secrets()[0]
	go func() { _, _ = streamLayer{Network: n}.Accept() }()
	client, server := net.Pipe()
	defer client.Close()
	go func() {
		_, _ = client.Read(make([]byte, maxHandshake)) // the 101, with a new nonce
		_ = json.NewEncoder(client).Encode(Greeting{Proof: s.proof("greeting", "ours", "an old nonce"), Purpose: PurposeRaft, To: n.id})
		_, _ = client.Read(make([]byte, maxHandshake))
	}()
	if n.serverHandshake(server, s, "ours") {
		t.Fatal("Raft took the connection")
	}
}

func TestSecretsThatMatch(t *testing.T) {
	for _, c := range []struct {
		name  string
		a, b  []string
		match bool
	}{
		{"LF and CRLF", []string{"one\ntwo"}, []string{"one\r\ntwo"}, true},
		{"mixed line ends", []string{"one\r\ntwo\nthree"}, []string{"one\ntwo\nthree"}, true},
		{"one of several", []string{"new", "old"}, []string{"old"}, true},
		{"only the first line", []string{"one\ntwo"}, []string{"one"}, false},
		{"the lines joined", []string{"one\ntwo"}, []string{"onetwo"}, false},
		{"none", []string{"one"}, []string{""}, false},
	} {
		a, b := newNetwork(t, testHost{"a/id", 1, 1}, c.a...), newNetwork(t, testHost{"b/id", 1, 1}, c.b...)
		for _, pair := range [][2]*Network{{a, b}, {b, a}} {
			from, to := pair[0], pair[1]
			if err := hello(t, from, to); c.match && err != nil || !c.match && !errors.Is(err, errSecret) {
				t.Errorf("%s: the handshake from %s gave %v", c.name, from.id, err)
			}
			if got := to.CheckForwardProof("cluster", nodeid.Name(from.id), from.ForwardProof("cluster")); got != c.match {
				t.Errorf("%s: the check of a request from %s gave %t", c.name, from.id, got)
			}
		}
	}
}

func TestForwardProofIsForOneNodeOfOneCluster(t *testing.T) {
	n := newNetwork(t, testHost{"n1/id", 1, 1}, "the secret")
	proof := n.ForwardProof("cluster")
	if n.CheckForwardProof("another", "n1", proof) || n.CheckForwardProof("cluster", "n2", proof) || n.CheckForwardProof("cluster", "n1", "") {
		t.Fatal("a proof passed that was made for something else")
	}
}

func TestMismatchIsNotReportedAsAWrongSecret(t *testing.T) {
	const want = "switched to format 2, and the release on old reads only format 1"
	newer, older := newNetwork(t, testHost{"new/id", 2, 2}, "s"), newNetwork(t, testHost{"old/id", 1, 0}, "s")
	for _, err := range []error{hello(t, newer, older), hello(t, older, newer)} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	w, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, StreamPath, nil)
	req.Header.Set("Upgrade", "picket-raft/9")
	if err := newer.ServePeer(w, req); err != nil || w.Code != http.StatusUpgradeRequired || w.Header().Get("Upgrade") != protocol {
		t.Errorf("another protocol got status %d, with %v (error %v)", w.Code, w.Header(), err)
	}
}
