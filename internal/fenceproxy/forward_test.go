package fenceproxy

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestWriteIsNeverSentTwice(t *testing.T) {
	for _, test := range []struct {
		method, header string
		status, copies int
	}{
		{"POST", "Idempotency-Key", 504, 1},
		{"DELETE", "X-Idempotency-Key", 504, 1},
		{"OPTIONS", "Other", 504, 1},
		{"TRACE", "Other", 504, 1},
		{"PUT", "Other", 504, 1},
		{"GET", "Other", 200, 2}, // which shows that the connection was reused
	} {
		synctest.Test(t, func(t *testing.T) {
			var copies atomic.Int64
			r := newRig(t, func(_ http.ResponseWriter, r *http.Request) {
				if r.Header.Get(test.header) == "key" && copies.Add(1) == 1 {
					panic(http.ErrAbortHandler)
				}
			})
			r.expect(r.request("GET", "/stock/1", "7"), 200, "")
			synctest.Wait()
			request := r.request(test.method, "/stock/1", "7")
			request.Body, request.ContentLength = http.NoBody, 0
			request.Header.Set(test.header, "key")
			r.expect(request, test.status, "")
			if int(copies.Load()) != test.copies {
				t.Errorf("%+v: the upstream got %d copies", test, copies.Load())
			}
		})
	}
}

func TestUpstreamRepliesAreBounded(t *testing.T) {
	for name, upstream := range map[string]http.HandlerFunc{
		"huge headers": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Big", strings.Repeat("x", maxUpstreamHeaderBytes))
		},
		"endless interim replies": func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				w.WriteHeader(http.StatusProcessing)
				select {
				case <-time.After(time.Second):
				case <-r.Context().Done():
				}
			}
		},
		"an upgrade": func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: other\r\n\r\n")
			_, _ = conn.Read(make([]byte, 1)) // the bubble deadlocks unless the proxy closes it
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, upstream)
				request := r.request("PUT", "/stock/1", "7")
				request.Body, request.ContentLength = http.NoBody, 0
				r.expect(request, 504, "outcome_unknown")
			})
		})
	}
}
