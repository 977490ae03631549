package raft

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/raft/internal/peernet"
)

// testConfig describes a node named n1. With more peers than itself, which
// never answer, it stays empty.
func testConfig(dir string, absent ...string) Config {
	peers := []Peer{{Name: "n1", Address: "127.0.0.1:1"}}
	for _, name := range absent {
		peers = append(peers, Peer{Name: name, Address: ""})
	}
	return Config{
		Name: "n1", DataDir: dir, Peers: peers,
		Dial: func(ctx context.Context, to Peer) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", to.Address)
		},
		ElectionTimeout: 20 * time.Millisecond, MaxClaims: 100, SnapshotEntries: 1000,
		Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(), Wall: time.Now,
	}
}

func open(t *testing.T, config Config) *Node {
	t.Helper()
	n, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n
}

func awaitReady(t *testing.T, n *Node) *Node {
	t.Helper()
	testcluster.Eventually(t, "the node to be ready", func(context.Context) error {
		if !n.Ready() {
			return errors.Join(errors.New(n.state()), n.Err())
		}
		return nil
	})
	return n
}

// listen returns where the node's peer endpoint can be reached.
func listen(t *testing.T, n *Node) Peer {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n.ServePeer(w, r) != nil {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	return Peer{Name: n.Name(), Address: server.Listener.Addr().String()}
}

func TestInterruptedBootstrapStartsAfresh(t *testing.T) {
	dir := t.TempDir()
	n := open(t, testConfig(dir, "n2", "n3"))
	n.stop()
	n.workers.Wait()
	identityFile := filepath.Join(dir, "node.json")
	before := must.Get(os.ReadFile(identityFile))
	if err := errors.Join(n.joiner.bootstrap(t.Context(), []*peernet.Reply{n.joiner.describe(), {ID: "n2/gone"}}), n.Close(), os.WriteFile(identityFile, before, 0o600)); err != nil {
		t.Fatal(err)
	}
	if members := awaitReady(t, open(t, testConfig(dir))).raft.members(); len(members) != 1 {
		t.Fatalf("the members are %v", members)
	}
}

func TestHandshake(t *testing.T) {
	withSecret := func(secret string, absent ...string) *Node {
		config := testConfig(t.TempDir(), absent...)
		config.Secret = []byte(secret)
		return open(t, config)
	}
	callee := awaitReady(t, withSecret("the secret"))
	at := listen(t, callee)
	for _, c := range []struct {
		name   string
		caller *Node
		to     Peer
		g      peernet.Greeting
		want   string
	}{
		{"the same secret", withSecret("the secret", "n2"), at, peernet.Greeting{Purpose: peernet.PurposeHello}, ""},
		{"another secret", withSecret("another", "n2"), at, peernet.Greeting{Purpose: peernet.PurposeHello}, "--cluster-secret-file"},
		{"no secret", withSecret("", "n2"), at, peernet.Greeting{Purpose: peernet.PurposeHello}, "--cluster-secret-file"},
		{"another name", callee, Peer{Name: "n2", Address: at.Address}, peernet.Greeting{Purpose: peernet.PurposeHello}, "is n1"},
		{"another cluster", awaitReady(t, withSecret("the secret")), at, peernet.Greeting{Purpose: peernet.PurposeRaft, To: callee.raft.id}, "another cluster"},
		{"a replaced disk", callee, at, peernet.Greeting{Purpose: peernet.PurposeRaft, To: "n1/old"}, "replaced"},
		{"the member", callee, at, peernet.Greeting{Purpose: peernet.PurposeRaft, To: callee.raft.id}, ""},
	} {
		conn, _, err := c.caller.network.DialPeer(t.Context(), peernet.Peer(c.to), c.g)
		if err == nil {
			conn.Close()
		}
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
}

func TestParsePeers(t *testing.T) {
	for text, want := range map[string]string{
		"n1=a:1,n2=[::1]:2":             "",
		" n1 = a:1 ,\r\n n2=[::1]:2,\n": "",
		"\uFEFFn1=a:1\r\nn2=[::1]:2\r":  "",
		"a:1,b:2":                       "NAME=HOST:PORT",
		"n1=http://a:1":                 "no scheme",
		"n1=a":                          "HOST:PORT",
		"n1=a:70000":                    "HOST:PORT",
		"n1=0.0.0.0:1":                  "can dial",
		"n/1=a:1":                       "a name",
		"n1=a:1,n1=b:1":                 "of its own",
		"n1=a:1,n2=a:1":                 "of its own",
	} {
		peers, err := ParsePeers(text)
		if want == "" && (err != nil || len(peers) != 2 || peers[0] != Peer{Name: "n1", Address: "a:1"} || peers[1] != Peer{Name: "n2", Address: "[::1]:2"}) {
			t.Errorf("%q: got %v, %v", text, peers, err)
		}
		if want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}

func TestWarningIsNotRepeatedForANewPort(t *testing.T) {
	var r logThrottle
	const text = "n%d: read tcp 10.0.0.1:%d->10.0.0.9:7400: connection reset by peer"
	if !r.allow(fmt.Sprintf(text, 2, 50001)) || r.allow(fmt.Sprintf(text, 2, 50002)) || !r.allow(fmt.Sprintf(text, 3, 50003)) {
		t.Fatal("want one warning for each peer")
	}
}

func TestCommandThatCannotBeDecodedNeverReachesTheLog(t *testing.T) {
	dir := t.TempDir()
	n := awaitReady(t, open(t, testConfig(dir)))
	twice, none := acquire("twice", "a"), acquire("none", "a")
	twice.Locks, none.Locks = []string{"a", "a"}, nil
	for _, cmd := range []fsm.Command{twice, none, {Op: 200, ID: "unknown"}, {Op: fsm.OpRevoke, ID: "no lock"}} {
		if req := submit(n, cmd); req.Err != nil || req.Result.Refusal == nil || req.Result.Refusal.Code != api.CodeInvalid {
			t.Errorf("%s: got %+v, %v; want it refused as invalid", cmd.ID, req.Result, req.Err)
		}
	}
	must.Do(t, n.Close())
	commitOne(t, open(t, testConfig(dir)))
}

func TestWatchWakesOnANewValue(t *testing.T) {
	n := awaitReady(t, open(t, testConfig(t.TempDir())))
	must.Do(t, submit(n, acquire("holder", "a")).Err)
	done := make(chan *Request, 1)
	n.Submit([]*Request{{Done: done}})
	(<-done).Watch("a", n.Status().Revision, time.Hour)
	must.Do(t, submit(n, fsm.Command{Op: fsm.OpRenew, ID: "holder"}).Err)
	commitOne(t, n)
	if len(done) > 0 {
		t.Fatal("a plain renewal woke the watch")
	}
	must.Do(t, submit(n, fsm.Command{Op: fsm.OpRenew, ID: "holder", Change: fsm.Change{Seq: 1, Value: new("v")}}).Err)
	select {
	case req := <-done:
		must.Do(t, req.Err)
	case <-time.After(testcluster.Patience):
		t.Fatal("the watch did not wake")
	}
}
