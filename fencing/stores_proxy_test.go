package fencing_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/fenceproxy"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// proxyStore is a service that knows nothing of tokens, behind the proxy and so
// behind the middleware.
type proxyStore struct {
	proxy, upstream string
	client          *http.Client
}

func (s proxyStore) call(ctx context.Context, method string, h holder, stock int) (int, error) {
	base := s.proxy
	if h.unfenced {
		base = s.upstream
	}
	target := base + (&url.URL{Path: "/" + h.lock}).EscapedPath()
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(strconv.Itoa(stock)))
	if err != nil {
		return 0, err
	}
	request.Header.Set(fencing.Header, strconv.FormatUint(h.token, 10))
	reply, err := s.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	switch {
	case err != nil:
		return 0, err
	case reply.StatusCode == http.StatusConflict:
		return 0, fmt.Errorf("%w: %s", fencing.ErrStale, body)
	case reply.StatusCode == http.StatusBadRequest, reply.StatusCode == http.StatusNotFound:
		return 0, fmt.Errorf("%w: %s", fencing.ErrInvalid, body)
	}
	return strconv.Atoi(string(body))
}

func (s proxyStore) get(ctx context.Context, h holder) (int, error) {
	return s.call(ctx, http.MethodGet, h, 0)
}

func (s proxyStore) put(ctx context.Context, h holder, stock int) error {
	_, err := s.call(ctx, http.MethodPut, h, stock)
	return err
}

func testProxy(t *testing.T) {
	var stock atomic.Int64
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var n int64
		if _, err := fmt.Fscan(r.Body, &n); err == nil && r.Method == http.MethodPut {
			stock.Store(n)
		}
		fmt.Fprint(w, stock.Load())
	}))
	defer upstream.Close()
	config := fenceproxy.Config{
		Listen: testcluster.Address(t), DataDir: t.TempDir(), UpstreamTimeout: testcluster.Patience, Log: slog.New(slog.DiscardHandler),
	}
	var err error
	config.Upstream, err = fenceproxy.ParseUpstream(upstream.URL)
	must.Do(t, err)
	config.Routes, err = fenceproxy.ParseRoutes("{name}", []string{"/{name...}"})
	must.Do(t, err)
	s := proxyStore{"http://" + config.Listen, upstream.URL, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: racers}}}

	start := func() (stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- fenceproxy.Run(ctx, config) }()
		testcluster.Eventually(t, "the proxy", func(ctx context.Context) error {
			_, err := s.get(ctx, holder{lock: "probe", token: 1})
			return err
		})
		return func() {
			s.client.CloseIdleConnections()
			cancel()
			must.Do(t, <-done)
		}
	}
	stop := start()
	defer func() { stop() }()
	testRules(t, s)
	testRestart(t, s, func() {
		stop()
		stop = start()
	})
}
