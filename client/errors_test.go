package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestBusyOrBroken(t *testing.T) {
	keysFile := filepath.Join(t.TempDir(), "keys")
	key, err := keys.Add(keysFile, keys.Key{Name: "admin", Role: keys.Admin})
	must.Do(t, err)
	cluster := testcluster.Start(t, testcluster.Config{Nodes: 1, TLS: true, KeysFile: keysFile, Key: key})
	secure := func(key string, config *tls.Config) *client.Client {
		return connect(t, client.Config{Endpoints: cluster.Endpoints(), TLS: config, APIKey: key})
	}
	c := secure(key, cluster.ClientTLS)

	lock := mustLock(t, c, "a")
	_, busy := c.TryLock(t.Context(), "a")
	_, denied := secure("wrong", cluster.ClientTLS).Lock(t.Context(), "a")
	must.Do(t, c.Revoke(t.Context(), "a", lock.Token(), ""))
	lost := lock.Unlock(t.Context())
	_, dead := connect(t, client.Config{Endpoints: []string{testcluster.Address(t)}, Timeout: 100 * time.Millisecond}).Lock(t.Context(), "a")

	kinds := []error{client.ErrBusy, client.ErrDenied, client.ErrLost, client.ErrUnavailable}
	for i, err := range []error{busy, denied, lost, dead} {
		for j, kind := range kinds {
			if errors.Is(err, kind) != (i == j) {
				t.Errorf("errors.Is(%q, %q) is %v", err, kind, i != j)
			}
		}
	}

	t.Run("an untrusted certificate ends even a wait with no limit", func(t *testing.T) {
		c, err := client.New(client.Config{Endpoints: cluster.Endpoints(), APIKey: key})
		must.Do(t, err)
		defer c.Close()
		err = receive(t, "the call to fail", lockLater(t.Context(), c, "a")).err
		if !errors.Is(err, client.ErrUnavailable) || !errors.As(err, new(*tls.CertificateVerificationError)) {
			t.Errorf("got %v", err)
		}
	})
}

func TestDeadClusterIsNotABusyLock(t *testing.T) {
	t.Parallel()
	address := testcluster.Address(t)
	for name, call := range map[string]func(context.Context, *client.Client) error{
		"Lock":    func(ctx context.Context, c *client.Client) error { _, err := c.Lock(ctx, "a"); return err },
		"Acquire": func(ctx context.Context, c *client.Client) error { _, err := c.Acquire(ctx, "a"); return err },
		"Inspect": func(ctx context.Context, c *client.Client) error { _, err := c.Inspect(ctx, "a"); return err },
		"Status":  func(ctx context.Context, c *client.Client) error { _, err := c.Status(ctx); return err },
		"Watch": func(ctx context.Context, c *client.Client) (err error) {
			for _, err = range c.Watch(ctx, "", 0) {
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := connect(t, client.Config{Endpoints: []string{address}, Timeout: shortTTL})
			err := call(t.Context(), c)
			if wantError(t, err, client.ErrUnavailable).Code != api.CodeUnavailable || !strings.Contains(err.Error(), address) {
				t.Errorf("got %v", err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			err = call(ctx, c)
			wantError(t, err, client.ErrUnavailable)
			wantError(t, err, context.DeadlineExceeded)
			must.Do(t, c.Close()) // nothing was sent, so nothing is left to release
		})
	}
}

func TestTimeInTheQueueIsNoOutage(t *testing.T) {
	simulate(t, 1, func(t *testing.T, s *simulation) {
		c, name := s.connect(client.Config{Timeout: shortTTL}), lockName(t)
		mustLock(t, s.connect(client.Config{}), name, client.MaxHold(shortTTL+time.Second))
		granted(t, lockLater(t.Context(), c, name))
	})
}

func TestSilentAndDeadEndpointsArePassedOver(t *testing.T) {
	t.Parallel()
	silent := newWire(t, endpoints[0])
	silent.silent.Store(true)
	c := connect(t, client.Config{Endpoints: []string{testcluster.Address(t), silent.address, endpoints[0]}})
	must.Do(t, mustLock(t, c, lockName(t)).Unlock(t.Context()))
}

// Whatever befalls its first sending, each call takes effect once.
func TestCallsAreSentAgain(t *testing.T) {
	refuse := func(status int, body string) tamper {
		return func(w http.ResponseWriter, _ []api.Call, _ func(http.ResponseWriter)) { http.Error(w, body, status) }
	}
	for name, mishap := range map[string]tamper{
		"lost reply":    func(_ http.ResponseWriter, _ []api.Call, pass func(http.ResponseWriter)) { loseReply(pass) },
		"overloaded":    refuse(http.StatusTooManyRequests, `{"error":{"code":"overloaded","message":"later"}}`),
		"no leader":     refuse(http.StatusServiceUnavailable, `{"error":{"code":"unavailable","message":"later"}}`),
		"proxy's page":  refuse(http.StatusBadGateway, "<html>"),
		"empty reply":   refuse(http.StatusOK, ""),
		"wrong answer":  refuse(http.StatusOK, `{"index":0}`),
		"no such index": refuse(http.StatusOK, `{"index":7,"release":{}}`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var batches atomic.Int64
			relay := newRelay(t, endpoints[0], func(w http.ResponseWriter, calls []api.Call, pass func(http.ResponseWriter)) {
				if len(calls) > 0 && batches.Add(1)%2 == 1 {
					mishap(w, calls, pass)
				} else {
					pass(w)
				}
			})
			c, name := connect(t, client.Config{Endpoints: []string{relay}, Label: "ci 811"}), lockName(t)
			lock, err := c.TryLock(t.Context(), name)
			must.Do(t, err)
			_, err = c.TryLock(t.Context(), name)
			if busy := wantError(t, err, client.ErrBusy); busy.Message != name+" is held by ci 811" {
				t.Errorf("got %q", busy.Message)
			}
			must.Do(t, lock.Unlock(t.Context()))
			lock, err = c.TryLock(t.Context(), name)
			must.Do(t, err)
			must.Do(t, c.Revoke(t.Context(), name, lock.Token(), ""))
			events := 0
			for _, err := range c.Events(t.Context(), name, 0) {
				must.Do(t, err)
				events++
			}
			if events != 4 {
				t.Errorf("two claims left %d events", events)
			}
		})
	}
}

func TestChangeOfMembersIsNotSentTwice(t *testing.T) {
	var requests atomic.Int64
	relay := newProxy(t, loopback{}, endpoints[0], func(w http.ResponseWriter, r *http.Request, node http.Handler) {
		if r.Method == http.MethodDelete {
			requests.Add(1)
			panic(http.ErrAbortHandler)
		}
		node.ServeHTTP(w, r)
	})
	_, err := connect(t, client.Config{Endpoints: []string{relay}}).RemoveMember(t.Context(), "n9")
	if code := wantError(t, err, client.ErrUnavailable).Code; code != api.CodeOutcomeUnknown || requests.Load() != 1 {
		t.Errorf("got %s, after %d requests", code, requests.Load())
	}
}

func TestOnlyAWriteHasAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	silent := newWire(t, endpoints[0])
	c := connect(t, client.Config{Endpoints: []string{silent.address}})
	must.Get(c.Status(t.Context())) // until it knows its cluster, the client sends no call
	silent.silent.Store(true)
	ctx, cancel := context.WithTimeout(t.Context(), shortTTL)
	defer cancel()
	write := make(chan error, 1)
	go func() { write <- c.Release(ctx, testcluster.NewID()) }()
	_, read := c.Inspect(ctx, "a")
	for want, err := range map[api.Code]error{api.CodeUnavailable: read, api.CodeOutcomeUnknown: <-write} {
		if got := wantError(t, err, client.ErrUnavailable).Code; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
