package fencing_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func dialServer(t *testing.T, server *http.Server) net.Conn {
	conn := must.Get(testcluster.ServePipes(t, server)(t.Context(), "", ""))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestStalledUploadsAreBounded(t *testing.T) {
	for name, test := range map[string]struct {
		token       string
		perSecond   int
		readTimeout time.Duration
		status      int
		after       time.Duration
	}{
		"stalled":             {"7", 0, 0, 408, 10 * time.Second},
		"a trickle":           {"7", 1, 0, 408, 10 * time.Second},
		"slow but steady":     {"7", 10_000, 0, 200, 20 * time.Second},
		"stalled and refused": {"", 0, 0, 428, 10 * time.Second},
		"the server's limit":  {"7", 0, time.Minute, 408, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				conn := dialServer(t, &http.Server{Handler: newSite(t, fencing.HTTPConfig{}).handler, ReadTimeout: test.readTimeout})
				start := time.Now()
				fmt.Fprintf(conn, "PUT /a HTTP/1.1\r\nHost: a\r\nContent-Length: 200000\r\nFencing-Token: %s\r\n\r\n", test.token)
				go func() {
					for sent := 0; test.perSecond > 0 && sent < 200_000; sent += test.perSecond {
						select {
						case <-time.After(time.Second):
							_, _ = conn.Write(make([]byte, test.perSecond))
						case <-t.Context().Done():
							return
						}
					}
				}()
				reply := must.Get(http.ReadResponse(bufio.NewReader(conn), nil))
				if reply.StatusCode != test.status || time.Since(start) != test.after {
					t.Errorf("got %d after %v; want %d after %v", reply.StatusCode, time.Since(start), test.status, test.after)
				}
				conn.Close()
				time.Sleep(time.Minute) // net/http lingers before it closes
			})
		})
	}
}

func TestUnreadReplyIsDropped(t *testing.T) {
	for _, test := range []struct {
		token string
		bytes int
	}{{"7", 0}, {"7", 10}, {"7", 1 << 20}, {"", 0}} {
		synctest.Test(t, func(t *testing.T) {
			closed := make(chan struct{})
			fenced := fencing.New().Middleware(fencing.HTTPConfig{Lock: lockInPath})
			conn := dialServer(t, &http.Server{
				Handler: fenced(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, test.bytes)) })),
				ConnState: func(_ net.Conn, state http.ConnState) {
					if state == http.StateClosed {
						close(closed)
					}
				},
			})
			fmt.Fprintf(conn, "GET /a HTTP/1.1\r\nHost: a\r\nFencing-Token: %s\r\n\r\n", test.token)
			select {
			case <-closed:
			case <-time.After(21 * time.Second):
				t.Errorf("%+v: the connection is still open", test)
			}
		})
	}
}

func TestBodiesShareABudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		s := newSite(t, fencing.HTTPConfig{MaxBody: size, MaxBuffered: 5 * size / 2})
		large := func() *http.Request { return request("PUT", "a", bytes.NewReader(make([]byte, size)), "7") }
		var uploads []*io.PipeWriter
		for _, sent := range []int{size, size, size / 2} {
			body, upload := io.Pipe()
			go s.handler.ServeHTTP(httptest.NewRecorder(), request("PUT", "b", body, "7"))
			must.Get(upload.Write(make([]byte, sent-1)))
			uploads = append(uploads, upload)
		}
		s.expect(large(), 429, api.CodeOverloaded)
		s.expect(request("PUT", "a", bytes.NewReader(make([]byte, 16_000)), "7"), 200, "")
		for _, upload := range uploads {
			upload.CloseWithError(io.ErrUnexpectedEOF)
		}
		synctest.Wait()
		for range 5 {
			s.expect(large(), 200, "")
		}
	})
}

func TestBodiesArriveWhole(t *testing.T) {
	text := bytes.Repeat([]byte("0123456"), 40_000)
	fenced := fencing.New().Middleware(fencing.HTTPConfig{Lock: lockInPath, MaxBody: int64(len(text)), MaxBuffered: 1})
	thrice := fenced(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(bytes.Repeat(must.Get(io.ReadAll(r.Body)), 3))
	}))
	for _, size := range []int{0, 1, 511, 512, 513, 32 << 10, 100_001, len(text)} {
		w := httptest.NewRecorder()
		thrice.ServeHTTP(w, request("PUT", "a", iotest.HalfReader(bytes.NewReader(text[:size])), "7"))
		if !bytes.Equal(w.Body.Bytes(), bytes.Repeat(text[:size], 3)) {
			t.Errorf("a body of %d bytes: got %d with %d bytes", size, w.Code, w.Body.Len())
		}
	}
}

func TestRepliesInstructProxies(t *testing.T) {
	fenced := fencing.New().Middleware(fencing.HTTPConfig{Lock: lockInPath, MaxBody: 4})
	for length, want := range map[string]string{"4": "", "5": "no", "": "no"} {
		w := httptest.NewRecorder()
		fenced(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", length)
			w.Header().Set("Vary", "Accept")
			w.WriteHeader(http.StatusOK)
		})).ServeHTTP(w, request("GET", "a", nil, "7"))
		if got := w.Result().Header; got.Get("X-Accel-Buffering") != want || strings.Join(got["Vary"], " ") != "Accept Fencing-Token" {
			t.Errorf("a reply of length %q has %v", length, got)
		}
	}
}

func TestWrappingTwice(t *testing.T) {
	guard, config := fencing.New(), fencing.HTTPConfig{Lock: lockInPath}
	fenced := guard.Middleware(config)
	for name, outer := range map[string]func(http.Handler) http.Handler{
		"the same wrapper": fenced,
		"another wrapper":  guard.Middleware(config),
		"another guard":    fencing.New().Middleware(config),
		"thrice":           func(h http.Handler) http.Handler { return fenced(fenced(h)) },
		"with a timeout":   func(h http.Handler) http.Handler { return fenced(http.TimeoutHandler(h, time.Hour, "")) },
	} {
		s, lock := &site{t: t}, strings.ReplaceAll(name, " ", "-")
		s.handler = outer(fenced(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if body := must.Get(io.ReadAll(r.Body)); string(body) == "body" {
				s.ran++
			}
		})))
		s.expect(request("PUT", lock, strings.NewReader("body"), "34"), 200, "")
		s.expect(request("PUT", lock, strings.NewReader("body"), "33"), 409, api.CodeStaleToken)
	}
}

func TestInnerWrapperKeepsTheLockAfterTheOuterGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard, start := fencing.New(), time.Now()
		fenced := guard.Middleware(fencing.HTTPConfig{Lock: lockInPath})
		slow := fenced(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) }))
		go fenced(http.TimeoutHandler(slow, time.Second, "")).ServeHTTP(httptest.NewRecorder(), request("PUT", "a", nil, "33"))
		synctest.Wait()
		must.Do(t, guard.Write(t.Context(), "a", 34, nothing))
		if waited := time.Since(start); waited != time.Minute {
			t.Errorf("34 wrote after %v, while 33 was still writing", waited)
		}
	})
}

func TestHandlerMayCallItsGuard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard, later := fencing.New(), make(chan error, 1)
		handler := guard.Middleware(fencing.HTTPConfig{Lock: lockInPath})(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			must.Do(t, guard.Write(r.Context(), "a", 34, nothing))
			if err := guard.Write(r.Context(), "a", 35, nothing); !errors.Is(err, fencing.ErrInvalid) {
				t.Errorf("with another token: %v", err)
			}
			go func() { later <- guard.Write(context.WithoutCancel(r.Context()), "a", 34, nothing) }()
			if synctest.Wait(); len(later) > 0 {
				t.Error("background work ran beside the handler")
			}
		}))
		handler.ServeHTTP(httptest.NewRecorder(), request("GET", "a", nil, "34").WithContext(t.Context()))
		must.Do(t, <-later)
		if err := guard.Read(t.Context(), "a", 33, nothing); !errors.Is(err, fencing.ErrStale) {
			t.Errorf("a read below the handler's write: %v", err)
		}
	})
}

type nilSafeValidator struct{}

func (*nilSafeValidator) Validate(context.Context, string, uint64) (api.Mode, error) {
	return api.Exclusive, nil
}

func TestTypedNilValidator(t *testing.T) {
	var log strings.Builder
	s := newSite(t, fencing.HTTPConfig{Validator: (*client.Client)(nil), Log: slog.New(slog.NewTextHandler(&log, nil))})
	s.expect(request("PUT", "a", nil, "7"), 503, api.CodeUnavailable)
	if !strings.Contains(log.String(), "Validator is a nil *client.Client") {
		t.Errorf("the log has %q", &log)
	}
	newSite(t, fencing.HTTPConfig{Validator: (*nilSafeValidator)(nil)}).expect(request("PUT", "a", nil, "7"), 200, "")
}
