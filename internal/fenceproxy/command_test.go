package fenceproxy_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// command is a real "picket fence", in front of a test's handler.
type command struct {
	t      *testing.T
	listen string
	args   []string
}

func newCommand(t *testing.T, upstream http.HandlerFunc, args ...string) command {
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	listen := testcluster.Address(t)
	return command{t, listen, append([]string{
		"fence", "--listen", listen, "--upstream", server.URL, "--data-dir", filepath.Join(t.TempDir(), "new", "fences"),
	}, args...)}
}

func (c command) spawn(more ...string) *testcluster.Process {
	cmd := exec.Command(testcluster.Binary(c.t), c.args...)
	cmd.Args = append(cmd.Args, more...)
	return testcluster.Spawn(c.t, "picket fence", cmd)
}

func (c command) start() *testcluster.Process {
	p := c.spawn()
	p.WaitLog("msg=fencing")
	return p
}

func (c command) expect(method, path string, token uint64, status int) {
	c.t.Helper()
	request := httptest.NewRequestWithContext(c.t.Context(), method, "http://"+c.listen+path, nil)
	request.RequestURI, request.Close = "", true
	request.Header.Set(fencing.Header, strconv.FormatUint(token, 10))
	reply, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		c.t.Error(err)
		return
	}
	reply.Body.Close()
	if reply.StatusCode != status {
		c.t.Errorf("%s %s with %d: got %d, want %d", method, path, token, reply.StatusCode, status)
	}
}

func accept(http.ResponseWriter, *http.Request) {}

func TestFenceCommandSurvivesAKill(t *testing.T) {
	t.Parallel()
	c := newCommand(t, accept, "--lock", "deploy")
	first := c.start()
	c.expect("GET", "/a", 34, 200)
	if twin := c.spawn("--listen", testcluster.Address(t)); twin.Wait() != 1 || !strings.Contains(twin.Log(), "in use") {
		t.Errorf("a second proxy on the folder said: %s", twin.Log())
	}
	first.Kill()
	c.start()
	c.expect("POST", "/b", 33, 409)
	c.expect("POST", "/b", 34, 200)
}

func TestFenceCommandFinishesRequestsAtSIGTERM(t *testing.T) {
	t.Parallel()
	entered, finish, answered := make(chan struct{}), make(chan struct{}), make(chan struct{})
	c := newCommand(t, func(_ http.ResponseWriter, r *http.Request) {
		close(entered)
		select {
		case <-finish:
		case <-r.Context().Done():
		}
	}, "--lock", "deploy")
	p := c.start()
	go func() {
		defer close(answered)
		c.expect("PUT", "/", 33, 200)
	}()
	<-entered
	p.Signal(syscall.SIGTERM)
	testcluster.Eventually(t, "the port to close", func(context.Context) error {
		conn, err := net.Dial("tcp", c.listen)
		if err != nil {
			return nil
		}
		return errors.Join(errors.New("it is open"), conn.Close())
	})
	close(finish)
	<-answered
	if code := p.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestFenceCommandValidates(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, testcluster.Config{Nodes: 1})
	grant, err := cluster.Leader().Acquire(t.Context(), api.AcquireRequest{Lock: "stock/42", TTLMs: new(int64(3_600_000))})
	if err != nil {
		t.Fatal(err)
	}
	c := newCommand(t, accept, "--path", "/stock/{item}", "--lock", "stock/{item}", "--validate", "--endpoints", cluster.Endpoints()[0])
	c.start()
	c.expect("PUT", "/stock/42", grant.Token+1, 409)
	c.expect("PUT", "/stock/43", grant.Token, 409)
	c.expect("PUT", "/stock/42", grant.Token, 200)
}

func TestFenceCommandUsage(t *testing.T) {
	t.Parallel()
	c := newCommand(t, accept, "--lock", "deploy")
	for flag, want := range map[string]string{
		"--lock=":              "required",
		"--lock=deploy\r":      "control character",
		"--lock=stock/{item}":  "--path",
		"--listen=8081":        "HOST:PORT",
		"--data-dir=fences\r":  "white space",
		"--upstream=ftp://a":   "http or https",
		"--upstream-timeout=0": "more than 0",
		"--max-buffered=0":     "more than 0",
		"--max-connections=0":  "more than 0",
		"--tls-cert=":          "both --tls-cert and --tls-key",
		"--tls-key=key.pem":    "both --tls-cert and --tls-key",
		"--max-body=0":         "more than 0",
	} {
		if p := c.spawn(flag); p.Wait() != 64 || !strings.Contains(p.Log(), want) {
			t.Errorf("%q: exit code %d, %s; want 64 and %q", flag, p.Wait(), p.Log(), want)
		}
	}
}
