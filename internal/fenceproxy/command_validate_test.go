package fenceproxy_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func holdDeploy(t *testing.T, cluster *testcluster.Cluster) uint64 {
	grant, err := cluster.Leader().Acquire(t.Context(), api.AcquireRequest{Lock: "deploy", TTLMs: new(int64(3_600_000))})
	must.Do(t, err)
	return grant.Token
}

// underPrefix returns the URL of an HTTP/1.1 proxy to a cluster's first node.
// inspect sees each request.
func underPrefix(t *testing.T, cluster *testcluster.Cluster, inspect func(*http.Request)) string {
	node := &url.URL{Scheme: "http", Host: strings.TrimPrefix(cluster.Endpoints()[0], "http://")}
	server := httptest.NewServer(http.StripPrefix("/picket", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		inspect(r.In)
		r.SetURL(node)
	}}))
	t.Cleanup(server.Close)
	return server.URL + "/picket/"
}

func TestValidatorDoesNotBelieveAStrayCluster(t *testing.T) {
	t.Parallel()
	ours, stray := testcluster.Start(t, testcluster.Config{Nodes: 1}), testcluster.Start(t, testcluster.Config{Nodes: 1})
	token, strayToken := holdDeploy(t, ours), holdDeploy(t, stray)
	reply, err := http.Get(underPrefix(t, ours, func(*http.Request) {}) + "v1/status")
	must.Do(t, err)
	reply.Body.Close()
	both := stray.Endpoints()[0] + "," + ours.Endpoints()[0]
	for name, flags := range map[string][]string{
		"outvoted": {"--endpoints", both + "," + underPrefix(t, ours, func(*http.Request) {})},
		"pinned":   {"--endpoints", both, "--cluster", reply.Header.Get("Picket-Cluster")},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCommand(t, accept, append(flags, "--lock", "deploy", "--validate")...)
			c.start()
			c.expect("PUT", "/", strayToken, 409)
			c.expect("PUT", "/", token, 200)
		})
	}
}

func TestValidatorPassesAProxyAndRereadsItsKey(t *testing.T) {
	t.Parallel()
	cluster, keyFile := testcluster.Start(t, testcluster.Config{Nodes: 1}), filepath.Join(t.TempDir(), "key")
	token := holdDeploy(t, cluster)
	var sent atomic.Value
	endpoint := underPrefix(t, cluster, func(r *http.Request) { sent.Store(r.Header.Get("Authorization")) })
	must.Do(t, os.WriteFile(keyFile, []byte("first\n"), 0o600))
	c := newCommand(t, accept, "--lock", "deploy", "--validate", "--endpoints", endpoint, "--api-key-file", keyFile)
	c.start()
	c.expect("PUT", "/", token, 200)
	must.Do(t, os.WriteFile(keyFile, []byte("second\n"), 0o600))
	testcluster.Eventually(t, "the new key", func(context.Context) error {
		c.expect("PUT", "/", token+1, 409) // a refused token is asked about each time
		if key := sent.Load(); key != "Bearer second" {
			return fmt.Errorf("it sends %q", key)
		}
		return nil
	})
}
