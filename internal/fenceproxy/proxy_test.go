package fenceproxy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const upstreamTimeout = time.Minute

// rig is a proxy for /stock/{item}, and its upstream.
type rig struct {
	t       *testing.T
	forward *forwarder
	handler http.Handler
}

func newRig(t *testing.T, upstream http.HandlerFunc) rig {
	config := Config{UpstreamTimeout: upstreamTimeout, Log: slog.New(slog.DiscardHandler)}
	config.Upstream, _ = ParseUpstream("upstream/base")
	config.Routes, _ = ParseRoutes("stock/{item}", []string{"/stock/{item}"})
	forward := newForwarder(config)
	forward.transport.DialContext = testcluster.ServePipes(t, &http.Server{Handler: upstream})
	return rig{t, forward, newHandler(config, fencing.New(), forward)}
}

func (r rig) request(method, target, token string) *http.Request {
	request := httptest.NewRequestWithContext(r.t.Context(), method, target, strings.NewReader("body"))
	request.Header.Set(fencing.Header, token)
	return request
}

func (r rig) expect(request *http.Request, status int, text string) {
	r.t.Helper()
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, request)
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		r.t.Errorf("%s %s: got %d %s; want %d %s", request.Method, request.URL, w.Code, w.Body, status, text)
	}
}

func TestAdmittedRequestFinishesAfterItsCallerHasGone(t *testing.T) {
	for name, answersEarly := range map[string]bool{"before the reply": false, "during the reply": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				events, finish := make(chan string, 10), make(chan struct{})
				r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
					token := r.Header.Get(fencing.Header)
					if token == "33" {
						if answersEarly {
							fmt.Fprint(w, "working")
							w.(http.Flusher).Flush()
						}
						<-finish
					}
					events <- token
				})
				caller, err := testcluster.ServePipes(t, &http.Server{Handler: r.handler})(t.Context(), "", "")
				if err != nil {
					t.Fatal(err)
				}
				fmt.Fprint(caller, "PUT /stock/1 HTTP/1.1\r\nHost: proxy\r\nFencing-Token: 33\r\n\r\n")
				synctest.Wait()
				caller.Close()
				go r.expect(r.request("GET", "/stock/1", "34"), 200, "")
				r.expect(r.request("PUT", "/stock/2", "7"), 200, "")
				time.Sleep(upstreamTimeout - time.Second)
				close(finish)
				synctest.Wait()
				if got := <-events + " " + <-events + " " + <-events; got != "7 33 34" {
					t.Errorf("the upstream finished %s; want the other item's 7, then 33, then 34", got)
				}
			})
		})
	}
}

func TestUpstreamTimeoutIsAnUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(_ http.ResponseWriter, r *http.Request) {
			if r.Header.Get(fencing.Header) == "33" {
				<-t.Context().Done()
			}
		})
		start := time.Now()
		r.expect(r.request("PUT", "/stock/1", "33"), 504, "outcome_unknown")
		if took := time.Since(start); took != upstreamTimeout {
			t.Errorf("gave up after %v", took)
		}
		r.expect(r.request("PUT", "/stock/1", "32"), 409, "stale_token")
		r.expect(r.request("PUT", "/stock/1", "34"), 200, "")
	})
}

func TestUpstreamFailures(t *testing.T) {
	r := newRig(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	r.expect(r.request("PUT", "/stock/1", "1"), 504, "outcome_unknown")
	r.forward.transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }
	r.expect(r.request("PUT", "/stock/1", "1"), 503, "nothing was done")
}

func TestForwardsTheRequestAsItCame(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, "%s %s %s %d %v", r.Method, r.RequestURI, body, r.ContentLength,
			[]string{r.Header.Get(fencing.Header), r.Header.Get("Authorization"), r.Header.Get("Upgrade"), r.Header.Get("X-Forwarded-For")})
	})
	request := r.request("PATCH", "/stock/a%20b/?z=1;y&a=%zz", "7")
	request.ContentLength, request.TransferEncoding = -1, []string{"chunked"}
	request.RemoteAddr = "127.0.0.2:1"
	request.Header.Set("X-Forwarded-For", "127.0.0.3")
	request.Header.Set("Authorization", "secret")
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", "websocket")
	r.expect(request, 201, "PATCH /base/stock/a%20b/?z=1;y&a=%zz body 4 [7 secret  127.0.0.3, 127.0.0.2]")
}

func TestForwardsNothingUnfenced(t *testing.T) {
	r := newRig(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s %s got through", r.Method, r.URL) })
	r.expect(r.request("PUT", "/other", "7"), 404, "not_found")
	r.expect(r.request("PUT", "/stock/1/../2", "7"), 400, "ambiguous")
	r.expect(r.request("PUT", "/stock/1%0A", "7"), 400, "control character")
	r.expect(r.request("CONNECT", "/stock/1", "7"), 405, "tunnel")
	r.expect(r.request("GET", "/stock/1", ""), 428, fencing.Header)
}
