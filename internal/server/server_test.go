package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

func startCluster(t *testing.T, config ClusterConfig) *Cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	defer cancel()
	c, err := StartCluster(ctx, config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

// newClient returns a client with one HTTP/2 connection of its own.
func newClient(t *testing.T) *http.Client {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	client := &http.Client{Transport: &http.Transport{Protocols: &protocols}, Timeout: testcluster.Patience}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

// acquire returns the reply's status, or 0 if there was no reply.
func acquire(client *http.Client, n *Node, body string) int {
	resp, err := client.Post("http://"+n.Addr()+"/v1/acquire", "", strings.NewReader(body))
	if err != nil {
		return 0
	}
	resp.Body.Close()
	return resp.StatusCode
}

// tunnel carries a node's connections to one peer. What it forwards to that
// peer gets no answer if mute is set; Raft's own traffic goes on.
type tunnel struct {
	to   string
	mute bool
	// forwards takes each connection that carries forwarded calls.
	forwards chan<- net.Conn
}

func (tn tunnel) open(t *testing.T) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go tn.carry(conn)
		}
	}()
	return listener.Addr().String()
}

func (tn tunnel) carry(conn net.Conn) {
	defer conn.Close()
	method := make([]byte, len("PRI"))
	if _, err := io.ReadFull(conn, method); err != nil {
		return
	}
	if string(method) == "PRI" { // how HTTP/2 begins
		if tn.mute {
			_, _ = io.Copy(io.Discard, conn)
			return
		}
		select {
		case tn.forwards <- conn:
		default:
		}
	}
	peer, err := net.Dial("tcp", tn.to)
	if err != nil {
		return
	}
	go func() {
		defer peer.Close()
		_, _ = io.Copy(peer, io.MultiReader(strings.NewReader(string(method)), conn))
	}()
	_, _ = io.Copy(conn, peer)
}

// startFollower returns a node that never leads, and reaches the rest of its
// cluster through tunnels.
func startFollower(t *testing.T, tn tunnel) *Node {
	return startCluster(t, ClusterConfig{Each: func(i int, config *Config) {
		config.ElectionTimeout = time.Second
		if i == 2 {
			config.ElectionTimeout = time.Hour
			for _, peer := range config.Peers[:i] {
				tn.to = peer.Address
				config.Dial = append(config.Dial, Peer{Name: peer.Name, Address: tn.open(t)})
			}
		}
	}}).Nodes[2]
}

func TestWaitIsNotHeldForALeaderThatNeverTakesIt(t *testing.T) {
	t.Parallel()
	follower := startFollower(t, tunnel{mute: true})
	if status := acquire(newClient(t), follower, `{"lock":"free","wait_ms":3600000}`); status != http.StatusGatewayTimeout {
		t.Fatalf("the status is %d, want 504", status)
	}
}

func TestLongWaitOutlivesItsConnectionToTheLeader(t *testing.T) {
	t.Parallel()
	forwards := make(chan net.Conn, 100)
	follower, client := startFollower(t, tunnel{forwards: forwards}), newClient(t)
	if status := acquire(client, follower, `{"lock":"a","ttl_ms":4500}`); status != http.StatusOK {
		t.Fatalf("the holder's status is %d", status)
	}
	// By then the time for which a request is held has run out.
	defer time.AfterFunc(3500*time.Millisecond, func() {
		for len(forwards) > 0 {
			(<-forwards).Close()
		}
	}).Stop()
	if status := acquire(client, follower, `{"lock":"a","wait_ms":3600000}`); status != http.StatusOK {
		t.Fatalf("the waiter's status is %d", status)
	}
}

func TestWaitsOverHTTP2LeaveConnectionsFree(t *testing.T) {
	t.Parallel()
	n := startCluster(t, ClusterConfig{Nodes: 1, Each: func(_ int, config *Config) { config.MaxConnections = minConnections }}).Nodes[0]
	// An event stream is a wait that says when it has begun.
	follow := func(ctx context.Context, client *http.Client) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.Addr()+"/v1/events", nil)
		if err != nil {
			return err
		}
		req.Header.Set("Accept", "text/event-stream")
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		t.Cleanup(func() { resp.Body.Close() })
		if resp.StatusCode != http.StatusOK {
			return errors.New(resp.Status)
		}
		return nil
	}
	streams, stop := context.WithCancel(t.Context())
	defer stop()
	for i := range minConnections * 3 / 4 {
		client := newClient(t)
		if err := errors.Join(follow(streams, client), follow(streams, client)); err != nil {
			t.Fatalf("connection %d: %v", i, err)
		}
	}
	late := newClient(t)
	if err := follow(streams, late); !strings.HasPrefix(fmt.Sprint(err), "429") {
		t.Fatalf("a wait past the share of connections got %v", err)
	}
	if status := acquire(late, n, `{"lock":"a"}`); status != http.StatusOK {
		t.Fatalf("a call that does not wait got %d", status)
	}
	stop()
	testcluster.Eventually(t, "room for a wait", func(context.Context) error { return follow(t.Context(), late) })
}
