//go:build linux

package proxies

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// testbed is a set of running setups. The shipped ones lead to a cluster that uses TLS,
// and the others to one that does not.
type testbed struct {
	clusters []*testcluster.Cluster
	proxies  []*proxy
}

// proxy is one running setup. Its Caller sends requests through the proxy.
type proxy struct {
	setup
	*testcluster.Caller
	cluster *testcluster.Cluster
	key     string
	// caFile and tls are zero if the proxy listens for plain HTTP.
	caFile string
	tls    *tls.Config
}

func newTestbed(t *testing.T, setups []setup, shortIdle bool) *testbed {
	keysFile := filepath.Join(t.TempDir(), "keys")
	key := must.Get(keys.Add(keysFile, keys.Key{Name: "test", Role: keys.Admin}))
	secure := testcluster.Start(t, testcluster.Config{TLS: true, KeysFile: keysFile, Key: key})
	plain := testcluster.Start(t, testcluster.Config{KeysFile: keysFile, Key: key})
	b := &testbed{clusters: []*testcluster.Cluster{secure, plain}}
	for _, setup := range setups {
		p := &proxy{setup: setup, cluster: plain, key: key}
		if setup.shipped {
			p.cluster = secure
		}
		if setup.scheme == "https" {
			p.caFile, p.tls = secure.CAFile, secure.ClientTLS
		}
		s := site{dir: t.TempDir(), listen: testcluster.Address(t), shortIdle: shortIdle}
		for _, node := range p.cluster.Nodes {
			s.nodes = append(s.nodes, node.Listen)
		}
		for name, source := range map[string]string{"tls.crt": "cert.pem", "ca.crt": "cert.pem", "tls.key": "key.pem"} {
			s.write(t, name, string(must.Get(os.ReadFile(filepath.Join(filepath.Dir(secure.CAFile), source)))))
		}
		testcluster.Spawn(t, setup.name, setup.command(t, s))
		p.Caller = testcluster.NewCaller(t, s.listen, p.tls).WithKey(key)
		p.URL += setup.prefix
		b.proxies = append(b.proxies, p)
	}
	for _, p := range b.proxies {
		testcluster.Eventually(t, p.name+" to serve", func(ctx context.Context) error {
			return p.Do(ctx, http.MethodGet, "/readyz", nil, nil)
		})
	}
	return b
}

// each runs a subtest for every proxy, all at once, because they mostly wait.
func (b *testbed) each(t *testing.T, step string, test func(*testing.T, *proxy)) {
	var running sync.WaitGroup
	for _, p := range b.proxies {
		running.Go(func() { t.Run(step+"/"+p.name, func(t *testing.T) { test(t, p) }) })
	}
	running.Wait()
}

// inTurn is each for subtests that use CPU. All at once they would overload a small machine.
func (b *testbed) inTurn(t *testing.T, step string, test func(*testing.T, *proxy)) {
	for _, p := range b.proxies {
		t.Run(step+"/"+p.name, func(t *testing.T) { test(t, p) })
	}
}

// client returns a Go client whose only endpoint is the proxy.
func (p *proxy) client(t *testing.T) *client.Client {
	c, err := client.New(client.Config{Endpoints: []string{p.URL}, TLS: p.tls, APIKey: p.key, TTL: time.Minute, Timeout: testcluster.Patience})
	must.Do(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func (p *proxy) command(t *testing.T, args ...string) *exec.Cmd {
	// Dozens of clients share this machine with the nodes, and must not starve them of CPU.
	cmd := exec.Command("nice", append([]string{"-n", "5", testcluster.Binary(t)}, args...)...)
	cmd.Env = append(testcluster.Environ(), "PICKET_ENDPOINTS="+p.URL, "PICKET_CA_FILE="+p.caFile, "PICKET_API_KEY="+p.key, "PICKET_CONNECT_TIMEOUT=1m")
	return cmd
}

// job is a "picket run" whose command runs until finish is called.
type job struct {
	*testcluster.Process
	name  string
	input io.Closer
}

func (p *proxy) startJob(t *testing.T, lock, label string, flags ...string) job {
	cmd := p.command(t, append(append([]string{"run", "--label", label}, flags...), lock, "--", "sh", "-c", "echo started; exec cat")...)
	input, name := must.Get(cmd.StdinPipe()), label+" of "+lock
	return job{testcluster.Spawn(t, name, cmd), name, input}
}

// finish requires that the job gets its lock, and still has it at the end.
func (j job) finish(t *testing.T) {
	t.Helper()
	j.input.Close()
	if code := j.Wait(); code != 0 {
		t.Errorf("the %s exited with %d: %s", j.name, code, j.Log())
	}
}

// awaitWaiters asks a node directly.
func (p *proxy) awaitWaiters(t *testing.T, lock string, count int) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprintf("%d waiters for %s", count, lock), func(ctx context.Context) error {
		view, err := p.cluster.Live()[0].Lock(ctx, lock)
		if err == nil && view.WaiterCount != count {
			return fmt.Errorf("the lock is %+v", view)
		}
		return err
	})
}

// wantHistory compares a lock's events with text such as "granted holder, ended holder".
// It passes over the events of the ignored types, and returns how many there are in all.
func (p *proxy) wantHistory(t *testing.T, lock, want string, ignored ...string) (events int) {
	t.Helper()
	var got string
	testcluster.Eventually(t, "the history", func(ctx context.Context) error {
		page, err := p.cluster.Live()[0].Events(ctx, lock, 0)
		got, events = "", len(page.Events)
		for _, event := range page.Events {
			if !slices.Contains(ignored, string(event.Type)) {
				got += fmt.Sprintf(", %s %s", event.Type, event.Label)
			}
		}
		return err
	})
	if got != ", "+want {
		t.Errorf("history of %s:\n got %s\nwant , %s", lock, got, want)
	}
	return events
}

// inOrder is the history of a holder and a waiter that never lost its place.
const inOrder = "granted holder, queued waiter, ended holder, granted waiter, ended waiter"
