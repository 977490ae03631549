package examples

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// bareHost serves a node at port 7400 of a loopback address that nothing else uses.
func (l language) bareHost(t *testing.T, node *testcluster.Node, key string) {
	host := fmt.Sprintf("127.74.%d.%d", rand.IntN(256), 1+rand.IntN(254))
	listener, err := net.Listen("tcp", host+":7400")
	if err != nil {
		testcluster.Missing(t, "port 7400 on a second loopback address", err.Error())
	}
	forward := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(node.URL)))
	forward.Transport = node.HTTP.Transport
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: forward}}
	server.Start()
	t.Cleanup(server.Close)
	holder := l.start(t, settings{lock: l.name + "/bare", ttl: long, endpoints: []string{host}, key: key})
	holder.token()
	holder.finish()
}

// strayEndpoint lists a node of another cluster first, where the lock is free.
func (l language) strayEndpoint(t *testing.T, node, stray *testcluster.Node) {
	lock := l.name + "/stray"
	must.Get(node.Acquire(t.Context(), api.AcquireRequest{Lock: lock, TTLMs: new(int64(long * 1000))}))
	plain := newProxy(t, node, tampering{reply: func(_ string, reply []byte) []byte { return reply }})
	pin := must.Get(node.Status(t.Context())).Cluster + "\r"
	second := l.start(t, settings{lock: lock, ttl: long, endpoints: []string{stray.URL, plain.URL}, cluster: pin})
	second.input.Close()
	second.exits(75, "is held by")
}

// Before 7.87, curl ignores --max-time while it waits for a DNS lookup. This curl
// hangs in the same way, from the moment that the command runs until the test ends.
func TestShellStopsItsCommandWhileCurlHangs(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	curl, dir := testcluster.Require(t, "curl", "apt-get install curl"), t.TempDir()
	// Another process writes the script, so that no fork of this one holds it open.
	write := exec.Command("sh", "-c", `printf %s "$1" >"$0" && chmod +x "$0"`, filepath.Join(dir, "curl"),
		fmt.Sprintf("#!/bin/sh\nwhile [ -e '%s/pid' ]; do sleep 0.2; done\nexec '%s' \"$@\"\n", dir, curl))
	must.Do(t, write.Run())
	plain := script(t, fmt.Sprintf(`echo $$ >'%s/pid'; echo "holding with token $PICKET_TOKEN"; exec sleep 600`, dir))
	hanging := language{"shell", func(lock, ttl, wait string) *exec.Cmd {
		return exec.Command("env", append([]string{"PATH=" + dir + ":" + os.Getenv("PATH")}, plain.command(lock, ttl, wait).Args...)...)
	}}

	holder := hanging.start(t, settings{lock: "job", ttl: 4, wait: long, endpoints: []string{node.Listen}})
	holder.token()
	var pid int
	must.Get(fmt.Sscan(string(must.Get(os.ReadFile(filepath.Join(dir, "pid")))), &pid))
	_, err := node.Acquire(t.Context(), api.AcquireRequest{Lock: "job", WaitMs: testcluster.Patience.Milliseconds()})
	must.Do(t, err)
	if _, err := os.Stat(fmt.Sprintf("/proc/%d/cwd", pid)); err == nil { // a zombie has no cwd
		t.Error("the command was still running at the next grant")
	}
	holder.exits(76, "did not answer in time")
}
