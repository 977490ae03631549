package test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// open sends "METHOD PATH BODY" with headers, each "Name: value", and returns
// the reply unread. It follows no redirect.
func open(t *testing.T, c *testcluster.Caller, line string, headers ...string) *http.Response {
	t.Helper()
	method, rest, _ := strings.Cut(line, " ")
	path, body, _ := strings.Cut(rest, " ")
	request := must.Get(c.Request(t.Context(), method, path, []byte(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	reply, err := c.HTTP.Transport.RoundTrip(request)
	must.Do(t, err)
	t.Cleanup(func() { reply.Body.Close() })
	return reply
}

// awaitMetric waits for a line of /metrics to match a pattern, and returns all the lines.
func awaitMetric(t *testing.T, n *testcluster.Node, pattern string) (metrics []byte) {
	t.Helper()
	testcluster.Eventually(t, pattern, func(ctx context.Context) (err error) {
		if _, metrics, err = n.Raw(ctx, http.MethodGet, "/metrics", nil); err == nil && !regexp.MustCompile(`(?m)^`+pattern+`$`).Match(metrics) {
			err = fmt.Errorf("%s has %q", n.Name, regexp.MustCompile(`(?m)^picket_(calls|log).*`).FindAll(metrics, -1))
		}
		return err
	})
	return metrics
}

func TestEveryReplyNamesTheCluster(t *testing.T) {
	t.Parallel()
	n := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	id := must.Get(n.Status(t.Context())).Cluster
	for _, line := range []string{
		acquireNamed("a"), `POST /v1/batch {"calls":[{"acquire":{"lock":"b"}}]}`, "POST /v1/acquire", "GET /v1/acquire", "GET /v1/status",
		"GET /nothing", "GET /readyz", "GET /metrics", "GET /ui/", "GET /",
	} {
		before := must.Get(n.Status(t.Context())).Holders
		reply := open(t, n.Caller, line, "Picket-Cluster: another")
		if reply.StatusCode != http.StatusServiceUnavailable || reply.Header.Get("Picket-Cluster") != id || must.Get(n.Status(t.Context())).Holders != before {
			t.Errorf("%s for another cluster: got %s, %v", line, reply.Status, reply.Header)
		}
		if reply = open(t, n.Caller, line, "Picket-Cluster: "+id); reply.StatusCode >= 500 || reply.Header.Get("Picket-Cluster") != id {
			t.Errorf("%s: got %s, %v", line, reply.Status, reply.Header)
		}
	}
}

func TestHostAndOriginBehindAProxy(t *testing.T) {
	t.Parallel()
	n := testcluster.Start(t, testcluster.Config{Nodes: 1, Flags: []string{"--allowed-hosts", "\uFEFFOps.Example:8080, other.example\r\n"}}).Nodes[0]
	const browser, dashboard = "User-Agent: Mozilla/5.0", "Picket-Dashboard: 1"
	for _, c := range []struct {
		headers []string
		want    int
	}{
		{[]string{"Host: upstream"}, 200},
		{[]string{"Host: upstream", browser, "Sec-Fetch-Site: same-origin"}, 200},
		{[]string{"Host: upstream", browser}, 403},
		{[]string{"Host: other.example", browser, "Origin: http://other.example"}, 200},
		{[]string{"Host: unlisted.example", browser, "Sec-Fetch-Site: same-origin"}, 403},
		{[]string{"Origin: http://ops.example", dashboard}, 200},
		{[]string{"Origin: http://ops.example"}, 403},
		{[]string{"Origin: http://unlisted.example", dashboard}, 403},
		{[]string{"Origin: null", dashboard}, 403},
		{[]string{"Origin: https://ops.example", dashboard, "Sec-Fetch-Site: cross-site"}, 403},
	} {
		if reply := open(t, n.Caller, "POST /v1/sessions", c.headers...); reply.StatusCode != c.want {
			t.Errorf("%q: got %s, want %d", c.headers, reply.Status, c.want)
		}
	}
	for _, path := range []string{"/", "/ui"} {
		if to := open(t, n.Caller, "GET "+path).Header.Get("Location"); to != "ui/" {
			t.Errorf("%s redirects to %q, which would leave a proxy's prefix", path, to)
		}
	}
}

func TestWaitingBatchKeepsItsConnectionAlive(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	u, follower := newUser(t, c.Nodes...), c.Follower()
	holder := u.hold("a", "A", terms{})
	wait := func(label string) *http.Response {
		body := must.Get(json.Marshal(api.Batch{Calls: []api.Call{{Acquire: new(u.claim("a", label, terms{WaitMs: long}))}}}))
		return open(t, follower.Caller, "POST /v1/batch "+string(body))
	}
	reply := wait("B")
	lines := bufio.NewReader(reply.Body)
	if start, err := lines.Peek(2); string(start) != "  " {
		t.Fatalf("the reply begins with %q, %v", start, err)
	}
	for _, streamed := range []*http.Response{reply, open(t, follower.Caller, "GET /v1/events", "Accept: text/event-stream")} {
		if streamed.Header.Get("X-Accel-Buffering") != "no" {
			t.Errorf("a streamed reply has the headers %v", streamed.Header)
		}
	}
	u.release(holder)
	var answer api.Answer
	if line, err := lines.ReadBytes('\n'); err != nil || json.Unmarshal(line, &answer) != nil || answer.Acquire == nil {
		t.Fatalf("got %q, %v", line, err)
	}
	if rest, _ := lines.Peek(1); len(rest) > 0 {
		t.Errorf("%q follows the last answer", rest)
	}

	wait("gives up").Body.Close()
	metrics := awaitMetric(t, follower, `picket_calls_total\{call="acquire",outcome="canceled"\} 1`)
	if !strings.Contains(string(metrics), `{call="acquire",outcome="outcome_unknown"} 0`) {
		t.Error("a caller that hung up was counted as outcome_unknown")
	}
}

func TestOnlyPeersCanForward(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	leader, follower := c.Leader(), c.Follower()
	posing := []string{"Picket-From: " + follower.Name, "Picket-From-Proof: 00"}
	if reply := open(t, leader.Caller, acquireNamed("a")+strings.Repeat(" ", api.MaxBodyBytes), posing...); reply.StatusCode != http.StatusRequestEntityTooLarge {
		t.Errorf("a client with Picket-From sent over 1 MiB, and got %s", reply.Status)
	}
	newUser(t, follower).session(long)
	awaitMetric(t, follower, `picket_calls_total\{call="open_session",outcome="ok"\} 1`)
	if metrics := awaitMetric(t, leader, `picket_calls_total\{call="acquire",outcome="too_large"\} 1`); strings.Contains(string(metrics), "open_session") {
		t.Error("the leader counted a forwarded call again")
	}
}

func TestUnknownOutcomeIsNotHiddenByTheNextLeaders401(t *testing.T) {
	t.Parallel()
	stale, current := filepath.Join(t.TempDir(), "keys"), filepath.Join(t.TempDir(), "keys")
	admin := must.Get(keys.Add(stale, keys.Key{Name: "admin", Role: keys.Admin}))
	must.Do(t, os.WriteFile(current, must.Get(os.ReadFile(stale)), 0o600))
	added := must.Get(keys.Add(current, keys.Key{Name: "added", Role: keys.Lock}))
	c := testcluster.New(t, testcluster.Config{KeysFile: current, Key: admin, Flags: []string{"--election-timeout", "1s"}})
	c.Nodes[2].Flags = append(c.Nodes[2].Flags, "--keys-file", stale)
	for _, n := range c.Nodes {
		n.Start()
	}
	c.WaitReady()
	u := newUser(t, c.Nodes...)
	lead := func(name string) {
		testcluster.Eventually(t, name+" to lead", func(ctx context.Context) error {
			return c.Nodes[0].Do(ctx, http.MethodPost, "/v1/leader", api.MemberRequest{Name: name}, nil)
		})
	}
	lead("n2")
	u.hold("a", "A", terms{})
	request, answered := u.claim("a", "B", terms{WaitMs: long}), make(chan error, 1)
	go func() {
		_, err := c.Nodes[0].WithKey(added).Acquire(t.Context(), request)
		answered <- err
	}()
	awaitMetric(t, c.Nodes[0], "picket_waiters 1")
	lead("n3")
	if err := u.refused(<-answered, api.CodeOutcomeUnknown); err.ID != request.ID || !strings.Contains(err.Message, "not known to n3") {
		t.Errorf("got %+v", err)
	}
}
