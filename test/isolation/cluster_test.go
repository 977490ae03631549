package isolation

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const hourMs = 3_600_000

// teams is a cluster with the keys quiet and flood. The quiet key holds a lock.
type teams struct {
	*testcluster.Cluster
	t           *testing.T
	floodSecret string
	held        api.Grant
}

type setup struct {
	nodes  int
	flags  []string
	env    []string
	binary string
	quotas keys.Quotas // of the key flood
}

func start(t *testing.T, s setup) *teams {
	file := filepath.Join(t.TempDir(), "keys.json")
	c := &teams{t: t, floodSecret: must.Get(keys.Add(file, keys.Key{Name: "flood", Role: keys.Lock, Quotas: s.quotas}))}
	c.Cluster = testcluster.New(t, testcluster.Config{
		Nodes: s.nodes, Binary: s.binary, KeysFile: file, Key: must.Get(keys.Add(file, keys.Key{Name: "quiet", Role: keys.Lock})),
		Flags: append([]string{"--election-timeout", "2s"}, s.flags...), // a new leader would count rates afresh
	})
	for _, n := range c.Nodes {
		n.Env = s.env
		n.Start()
	}
	c.WaitReady()
	testcluster.Eventually(t, "format 2", func(ctx context.Context) error {
		status, err := c.Leader().Status(ctx)
		if err == nil && status.Format < 2 {
			err = errors.New("it is at format 1")
		}
		return err
	})
	c.held = must.Get(c.Nodes[0].Acquire(t.Context(), longClaim("held")))
	return c
}

func longClaim(lock string) api.AcquireRequest {
	return api.AcquireRequest{Lock: lock, TTLMs: new(int64(hourMs))}
}

func (c *teams) flood(n *testcluster.Node) *testcluster.Caller { return n.WithKey(c.floodSecret) }

// overHTTP2 returns the flooding key's caller on one HTTP/2 connection, which takes
// only a little of a reply that is not read.
func (c *teams) overHTTP2(n *testcluster.Node) *testcluster.Caller {
	transport := &http.Transport{Protocols: new(http.Protocols), MaxConnsPerHost: 1, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1024}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	c.t.Cleanup(transport.CloseIdleConnections)
	caller := c.flood(n)
	caller.HTTP = &http.Client{Transport: transport}
	return caller
}

// wantQuietServed renews and reads as the quiet key, on a new connection, with no retry.
func (c *teams) wantQuietServed(n *testcluster.Node) {
	c.t.Helper()
	n.HTTP.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(c.t.Context(), testcluster.Patience)
	defer cancel()
	_, renewErr := n.Renew(ctx, c.held.ID)
	_, readErr := n.Locks(ctx, "")
	if err := errors.Join(renewErr, readErr); err != nil {
		c.t.Fatalf("the quiet key, at %s: %v", n.Name, err)
	}
}

// send writes text on a new connection, and reads nothing.
func (c *teams) send(n *testcluster.Node, text string) net.Conn {
	conn := must.Get(net.Dial("tcp", n.Listen))
	c.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testcluster.Patience)) // a closed connection blocks nothing
	_, _ = io.WriteString(conn, text)                          // the node may have hung up already
	return conn
}

// post returns the text of a request by the flooding key.
func (c *teams) post(path, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", path, c.floodSecret, len(body), body)
}

// batch sends calls, and returns a function that reads the next answer.
func batch(t *testing.T, caller *testcluster.Caller, calls []api.Call) (next func() api.Answer) {
	request := must.Get(caller.Request(t.Context(), http.MethodPost, "/v1/batch", must.Get(json.Marshal(api.Batch{Calls: calls}))))
	reply := must.Get(caller.HTTP.Do(request))
	t.Cleanup(func() { reply.Body.Close() })
	answers := json.NewDecoder(reply.Body)
	return func() (a api.Answer) {
		t.Helper()
		if err := answers.Decode(&a); err != nil {
			t.Fatal(err)
		}
		return a
	}
}

func calls(count int, call func(i int) api.Call) []api.Call {
	list := make([]api.Call, count)
	for i := range list {
		list[i] = call(i)
	}
	return list
}

func wantOverloaded(t *testing.T, err error, quota api.Quota, message string) {
	t.Helper()
	refusal, _ := errors.AsType[*api.Error](err)
	if refusal == nil || refusal.Code != api.CodeOverloaded || refusal.Quota != quota || !strings.Contains(refusal.Message, message) {
		t.Fatalf("got %v, want overloaded with the quota %q and %q", err, quota, message)
	}
}

func awaitMetric(t *testing.T, n *testcluster.Node, name string, want int) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprint(name, " to be ", want), func(ctx context.Context) error {
		_, text, err := n.Raw(ctx, http.MethodGet, "/metrics", nil)
		for lines := bufio.NewScanner(bytes.NewReader(text)); lines.Scan(); {
			if value, ok := strings.CutPrefix(lines.Text(), name+" "); ok && value != fmt.Sprint(want) {
				return errors.New("it is " + value)
			} else if ok {
				return nil
			}
		}
		return errors.Join(err, errors.New("it is missing"))
	})
}
