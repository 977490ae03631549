//go:build unix

package isolation

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestStuckConnectionsGiveWay(t *testing.T) {
	t.Parallel()
	const limit = 40
	c := start(t, setup{nodes: 1, flags: []string{"--max-connections", fmt.Sprint(limit)}})
	n := c.Nodes[0]
	const stalledBody = " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{"
	keyed := c.post("/v1/acquire", `{"lock":"a"}`)
	for name, text := range map[string]string{
		"a stalled body with no key":      "POST /v1/acquire" + stalledBody,
		"a stalled body on no route":      "POST /nowhere" + stalledBody,
		"a stalled body of OPTIONS *":     "OPTIONS *" + stalledBody,
		"a stalled body on a public path": "GET /healthz" + stalledBody,
		"a stalled body with a key":       keyed[:len(keyed)-1],
		"unread descriptions":             strings.Repeat("GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n", 200),
	} {
		t.Log(name)
		for range limit + 10 {
			c.send(n, text)
		}
		c.wantQuietServed(n)
	}

	t.Log("unread replies over HTTP/2")
	for _, key := range []string{"", c.floodSecret} {
		for range limit + 10 {
			path := map[bool]string{true: "/openapi.json", false: "/metrics"}[key == ""]
			if status, refusal := openUnread(t.Context(), c.overHTTP2(n).WithKey(key), path); status != http.StatusOK {
				t.Fatalf("%s: %d %s", path, status, refusal)
			}
		}
		c.wantQuietServed(n)
	}
}

func TestLimitsFitTheOpenFiles(t *testing.T) {
	t.Parallel()
	const files = 160
	wrapper := filepath.Join(t.TempDir(), "picket")
	script := fmt.Sprintf("ulimit -n %d && exec %q \"$@\"\n", files, testcluster.Binary(t))
	if err := os.WriteFile(wrapper, []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	c := start(t, setup{nodes: 1, binary: wrapper})
	n := c.Nodes[0]
	n.WaitLog("lowered --max-connections")
	const waiting = (files - 64) * 3 / 4 * 7 / 8
	waiter := c.post("/v1/acquire", `{"lock":"held","wait_ms":3600000}`)
	for range waiting {
		c.send(n, waiter)
	}
	awaitMetric(t, n, "picket_open_waits", waiting)
	for range files {
		reply := must.Get(http.ReadResponse(bufio.NewReader(c.send(n, waiter)), nil))
		if reply.Body.Close(); reply.StatusCode != http.StatusTooManyRequests {
			t.Fatalf("a waiter past the limit got %s", reply.Status)
		}
	}
	c.wantQuietServed(n)
}
