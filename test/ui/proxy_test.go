package ui

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// proxyHost resolves to loopback in the browser, which does not trust it as it
// does 127.0.0.1, and so sends it no Sec-Fetch-Site.
const proxyHost = "ops.test"

// testProxy uses the dashboard under a path prefix, through a proxy that
// replaces Host.
func testProxy(t *testing.T, browser context.Context) {
	node := testcluster.Start(t, testcluster.Config{Nodes: 1, Flags: []string{"--allowed-hosts", proxyHost}}).Nodes[0]
	routes := http.NewServeMux()
	routes.Handle("/picket/", http.StripPrefix("/picket", &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(must.Get(url.Parse(node.URL))) },
	}))
	proxy := httptest.NewServer(routes)
	t.Cleanup(func() { proxy.CloseClientConnections(); proxy.Close() })

	p := openURL(t, browser, strings.Replace(proxy.URL, "127.0.0.1", proxyHost, 1)+"/picket/")
	p.lists("#health", "Healthy")
	p.visit("#locks")
	hold(t, node, api.AcquireRequest{Lock: "deploy", Label: "stuck"})
	p.activate("button.revoke")
	p.sees("#revoke-reason:focus")
	p.press("runner died" + kb.Enter)
	p.sees("#notice", "Revoked")
	p.visit("#timeline")
	p.lists(column("Events", "Event"), "revoked", "granted")
}
