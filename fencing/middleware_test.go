package fencing_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// site is a fenced handler that counts its calls. A request's lock is its path.
type site struct {
	t       *testing.T
	handler http.Handler
	ran     int
}

func lockInPath(r *http.Request) string { return strings.TrimPrefix(r.URL.Path, "/") }

func newSite(t *testing.T, config fencing.HTTPConfig) *site {
	s := &site{t: t}
	config.Lock = lockInPath
	s.handler = fencing.New().Middleware(config)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { s.ran++ }))
	return s
}

func request(method, lock string, body io.Reader, tokens ...string) *http.Request {
	r := httptest.NewRequest(method, "/"+lock, body)
	r.Header[fencing.Header] = tokens
	return r
}

// expect checks a reply's status and code, and that only a 200 ran the handler.
func (s *site) expect(r *http.Request, status int, code api.Code) {
	s.t.Helper()
	w, before := httptest.NewRecorder(), s.ran
	s.handler.ServeHTTP(w, r)
	reply := api.ErrorReply{Error: &api.Error{}}
	if w.Code != http.StatusOK {
		must.Do(s.t, json.Unmarshal(w.Body.Bytes(), &reply))
	}
	if ran := s.ran > before; w.Code != status || reply.Error.Code != code || ran != (status == http.StatusOK) {
		s.t.Errorf("%s %s with %q: got %d %s, and the handler ran: %t; want %d %s", r.Method, r.URL, r.Header[fencing.Header], w.Code, w.Body, ran, status, code)
	}
}

func TestOnlyGetAndHeadRead(t *testing.T) {
	s := newSite(t, fencing.HTTPConfig{})
	s.expect(request("GET", "a", nil, "34"), 200, "")
	for _, method := range []string{"GET", "HEAD"} {
		s.expect(request(method, "a", nil, "33"), 200, "")
	}
	for _, method := range []string{"PUT", "POST", "PATCH", "DELETE", "OPTIONS", "MKCOL", "get"} {
		s.expect(request(method, "a", nil, "33"), 409, api.CodeStaleToken)
	}
}

func TestBadRequestLeavesTheFence(t *testing.T) {
	s := newSite(t, fencing.HTTPConfig{MaxBody: 4})
	s.expect(request("PUT", "a", strings.NewReader("four"), "5"), 200, "")
	for _, method := range []string{"GET", "PUT"} {
		s.expect(request(method, "a", nil), 428, api.CodeInvalid)
		s.expect(request(method, "a", nil, ""), 428, api.CodeInvalid)
		s.expect(request(method, "a", nil, "6", "7"), 400, api.CodeInvalid)
		for _, token := range malformedTokens {
			s.expect(request(method, "a", nil, token), 400, api.CodeInvalid)
		}
	}
	s.expect(request("PUT", "a", strings.NewReader("five!"), "6"), 413, api.CodeTooLarge)
	s.expect(request("PUT", "a", io.MultiReader(strings.NewReader("of unknown length")), "6"), 413, api.CodeTooLarge)
	s.expect(request("PUT", "a", nil, "4"), 409, api.CodeStaleToken)
	s.expect(request("PUT", "a", nil, "5"), 200, "")
}

func TestCallerPausedInItsUploadBlocksNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, fencing.HTTPConfig{})
		body, upload := io.Pipe()
		w := httptest.NewRecorder()
		go s.handler.ServeHTTP(w, request("PUT", "a", body, "33"))
		fmt.Fprint(upload, "half")
		s.expect(request("GET", "a", nil, "34"), 200, "")
		upload.Close()
		synctest.Wait()
		if w.Code != http.StatusConflict || s.ran != 1 {
			t.Errorf("the resumed upload got %d, and %d handlers ran; want 409 and 1", w.Code, s.ran)
		}
	})
}

func TestCallerPausedInItsDownloadIsNotWaitedFor(t *testing.T) {
	page := bytes.Repeat([]byte("0123456789"), 100_000)
	for name, test := range map[string]struct {
		maxBody int64
		delay   time.Duration
	}{"held": {0, 0}, "past MaxBody": {150_000, 10 * time.Second}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fenced := fencing.New().Middleware(fencing.HTTPConfig{Lock: lockInPath, MaxBody: test.maxBody})
				server := &http.Server{Handler: fenced(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					w.WriteHeader(http.StatusAccepted)
					for piece := range 10 {
						if _, err := w.Write(page[piece*100_000:][:100_000]); err != nil {
							t.Errorf("the handler saw its caller's fault: %v", err)
						}
					}
				}))}
				dial := testcluster.ServePipes(t, server)
				get := func(token string) *http.Response {
					r, err := http.NewRequest(http.MethodGet, "http://pipe/a", nil)
					must.Do(t, err)
					r.Header.Set(fencing.Header, token)
					reply, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(r)
					must.Do(t, err)
					return reply
				}
				start := time.Now()
				defer get("33").Body.Close() // never read
				reply := get("34")
				defer reply.Body.Close()
				body, err := io.ReadAll(reply.Body)
				if err != nil || reply.StatusCode != http.StatusAccepted || !bytes.Equal(body, page) || time.Since(start) != test.delay {
					t.Errorf("got %d, %d bytes, %v after %v; want the page after %v", reply.StatusCode, len(body), err, time.Since(start), test.delay)
				}
			})
		})
	}
}
