package client_test

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/server"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// longTTL never runs out in a test, and needs no renewal during one.
const longTTL = 10 * time.Minute

// shortTTL is for simulations that wait for a renewal or an expiry.
const shortTTL = 3 * time.Second

// endpoints are those of the node that the examples and most tests share.
var endpoints []string

func TestMain(m *testing.M) {
	// The parallel tests mostly wait, or are simulations, which have a bound of
	// their own. So the number of cores is no reason to queue them.
	if err := flag.Set("test.parallel", "200"); err != nil {
		log.Fatal(err)
	}
	goleak.VerifyTestMain(withNode{m})
}

type withNode struct{ *testing.M }

func (m withNode) Run() int {
	cluster, err := server.StartCluster(context.Background(), server.ClusterConfig{Nodes: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	endpoints = cluster.Endpoints()
	proxy := httptest.NewServer(http.HandlerFunc(tunnel))
	defer proxy.Close()
	if err := errors.Join(os.Setenv("HTTPS_PROXY", proxy.URL), os.Setenv("NO_PROXY", "localhost")); err != nil {
		log.Fatal(err)
	}
	return m.M.Run()
}

// connect fills in what cfg leaves out so as to suit a slow machine.
func connect(t testing.TB, cfg client.Config) *client.Client {
	t.Helper()
	c, err := client.New(withDefaults(cfg, endpoints))
	must.Do(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func withDefaults(cfg client.Config, endpoints []string) client.Config {
	if cfg.Endpoints == nil {
		cfg.Endpoints = endpoints
	}
	if cfg.TTL == 0 {
		cfg.TTL = longTTL
	}
	if cfg.Timeout == 0 {
		cfg.Timeout = testcluster.Patience
	}
	return cfg
}

// lockName is new each time, since tests and their repeats share a node.
func lockName(t testing.TB) string { return t.Name() + "/" + rand.Text()[:8] }

// wantError returns the details of an error, which must be of the kind.
func wantError(t testing.TB, err, kind error) api.Error {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
	if detail, ok := errors.AsType[*api.Error](err); ok {
		return *detail
	}
	return api.Error{}
}

func mustLock(t testing.TB, c *client.Client, name string, opts ...client.Option) *client.Lock {
	t.Helper()
	lock, err := c.Lock(t.Context(), name, append(opts, client.MaxWait(testcluster.Patience))...)
	must.Do(t, err)
	return lock
}

type outcome struct {
	lock *client.Lock
	err  error
}

func lockLater(ctx context.Context, c *client.Client, name string, opts ...client.Option) <-chan outcome {
	result := make(chan outcome, 1)
	go func() {
		lock, err := c.Lock(ctx, name, opts...)
		result <- outcome{lock, err}
	}()
	return result
}

func receive[T any](t testing.TB, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(testcluster.Patience):
		t.Fatalf("waited for %s", what)
	}
	return value
}

func granted(t testing.TB, result <-chan outcome) *client.Lock {
	t.Helper()
	got := receive(t, "a grant", result)
	must.Do(t, got.err)
	return got.lock
}

// awaitLoss returns the reason for which the lock was lost.
func awaitLoss(t testing.TB, lock *client.Lock) api.Reason {
	t.Helper()
	receive(t, "the lock's context to end", lock.Context().Done())
	return wantError(t, context.Cause(lock.Context()), client.ErrLost).Reason
}

// outlive returns once the lock has been renewed past the given time, and
// that time has come.
func outlive(t testing.TB, lock *client.Lock, until time.Time) {
	t.Helper()
	for time.Now().Before(until) {
		_, moved := lock.Deadline()
		select {
		case <-moved:
		case <-lock.Context().Done():
			t.Fatal(context.Cause(lock.Context()))
		}
	}
}

func awaitCounts(t testing.TB, c *client.Client, name string, holders, waiters int) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprintf("%d holders and %d waiters", holders, waiters), func(ctx context.Context) error {
		view, err := c.Inspect(ctx, name)
		if err == nil && (view.HolderCount != holders || view.WaiterCount != waiters) {
			err = fmt.Errorf("%s has %d and %d", name, view.HolderCount, view.WaiterCount)
		}
		return err
	})
}

// sessionOf returns the id of the one session with the label.
func sessionOf(t testing.TB, c *client.Client, label string) string {
	t.Helper()
	for session, err := range c.Sessions(t.Context()) {
		must.Do(t, err)
		if session.Label == label {
			return session.ID
		}
	}
	t.Fatalf("no session has the label %q", label)
	return ""
}
