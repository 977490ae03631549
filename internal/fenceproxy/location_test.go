package fenceproxy

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
)

func TestRedirectsStayBehindTheFence(t *testing.T) {
	// The caller's URL is under /edge, which an outer proxy has removed.
	public := must.Get(url.Parse("https://public/edge/stock/a%2Fb"))
	for _, test := range []struct{ upstream, prefix, location, want string }{
		{"shop:8080", "", "http://shop:8080/stock/42/?a=%20#b", "https://public/edge/stock/42/?a=%20#b"},
		{"shop:8080", "", "HTTPS://user@SHOP.:8080/a%2Fb", "https://public/edge/a%2Fb"},
		{"shop:8080", "", "//shop:8080", "https://public/edge/"},
		{"shop:8080", "", "http://shop/a", "https://public/edge/a"},
		{"shop", "", "http://shop:80/a", "https://public/edge/a"},
		{"shop:8080", "", "http://10.0.0.7:8080/a", "https://public/edge/a"},
		{"shop:8080", "", "http://localhost:8080/a", "https://public/edge/a"},
		{"shop:8080", "", "http://0.0.0.0:8080/a", "https://public/edge/a"},
		{"shop:8080", "", "http://[::1]:8080/a", "https://public/edge/a"},
		{"shop:8080", "", "http://proxy:8081/a", "https://public/edge/a"},
		{"shop:8080", "", "http://shop:8080//other/a:b", "https://public/edge//other/a:b"},
		{"shop:8080", "", "/a", "https://public/edge/a"},
		{"shop:8080", "", "/../../a/", "https://public/edge/a/"},
		{"shop:8080", "", "43?a", "https://public/edge/stock/43?a"},
		{"shop:8080", "/edge", "http://proxy:8081/edge/a", "https://public/edge/a"},
		{"shop:8080", "/edge", "/a", "https://public/edge/a"},
		{"shop:8080", "/stock", "/stock/1", "https://public/edge/stock/1"},
		{"shop:8080/base/", "", "http://shop:8080/base/a", "https://public/edge/a"},
		{"shop:8080/base", "", "/base/a", "https://public/edge/a"},
		{"shop:8080/base", "", "http://shop:8080/basement", "withheld"},
		{"shop:8080/base", "", "http://shop:8080/base/../a", "withheld"},
		{"shop:8080", "", "https://login.example/a", "https://login.example/a"},
		{"shop:8080", "", "http://shop:9000/a", "http://shop:9000/a"},
		{"shop:8080", "", "mailto:a@b", "mailto:a@b"},
	} {
		request := httptest.NewRequest(http.MethodPut, "http://proxy:8081/stock/a%2Fb", nil)
		request.Header.Set("X-Forwarded-Prefix", test.prefix)
		reply := &http.Response{StatusCode: http.StatusPermanentRedirect, Header: http.Header{"Location": {test.location}}}
		got := "withheld"
		if (linkRewriter{must.Get(ParseUpstream(test.upstream)), netip.MustParseAddr("10.0.0.7"), request}).rewriteHeaders(reply) == nil {
			got = must.Get(public.Parse(reply.Header.Get("Location"))).String()
		}
		if got != test.want {
			t.Errorf("%+v: the caller goes to %s", test, got)
		}
	}
}

func TestEveryHeaderWithAURLIsRewritten(t *testing.T) {
	for _, test := range []struct{ name, value, want string }{
		{"Location", "http://upstream/base/stock/%zz", "../stock/%zz"},
		{"Location", "/stock/2", "/stock/2"},
		{"Location", "http://upstream/other", ""},
		{"Content-Location", "/base/stock/2", "../stock/2"},
		{"Operation-Location", "http://upstream/base/a", "../a"},
		{"Link", `<http://upstream/base/a>; rel="next", <https://docs/b>, <//upstream/base/c>`, `<../a>; rel="next", <https://docs/b>, <../c>`},
		{"Refresh", "0; URL='http://upstream/base/a'", "0; URL='../a'"},
		{"Refresh", "5,http://upstream/base/a", "5,../a"},
		{"Refresh", "5", "5"},
		{"Alt-Svc", `h2=":8443"`, ""},
	} {
		r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(test.name, test.value)
			w.WriteHeader(http.StatusCreated)
		})
		w := httptest.NewRecorder()
		r.handler.ServeHTTP(w, r.request("PUT", "/stock/1", "7"))
		if got := w.Header().Get(test.name); got != test.want || w.Code != http.StatusCreated {
			t.Errorf("%+v: got %d %q", test, w.Code, got)
		}
	}
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://upstream/other", http.StatusTemporaryRedirect)
	})
	r.expect(r.request("PUT", "/stock/1", "7"), 502, "outside --upstream")
}
