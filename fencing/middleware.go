package fencing

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"os"
	"time"

	"github.com/picketlock/picket/api"
)

// Header is the HTTP header that carries a request's token, in decimal.
const Header = "Fencing-Token"

const (
	defaultMaxBody     = 16 << 20
	defaultMaxBuffered = 256 << 20
)

// HTTPConfig says how [Guard.Middleware] fences requests.
type HTTPConfig struct {
	// Lock names the lock that guards what the request touches. It is
	// required. Derive the name from whatever the handler uses to find the
	// resource, such as r.PathValue, and never from a header: a caller that can
	// choose the name can avoid the fence.
	Lock func(r *http.Request) string
	// Validator, such as a *client.Client, is asked about each token that is
	// new to a lock. A made-up token, or another lock's, then neither passes
	// nor raises the fence, and a shared holder cannot write. With no answer in
	// 5 s the request is refused. If nil, callers are trusted. A nil pointer
	// in the interface is not nil: every token is then refused, and Log says why.
	Validator Validator
	// MaxBody is the largest request body in bytes, and the most of a reply
	// that is buffered. Zero means 16 MiB.
	MaxBody int64
	// Log gets the causes of 503 replies, which callers are not told. Nil means
	// slog.Default().
	Log *slog.Logger
	// MaxBuffered bounds, in bytes, the request and reply bodies that are in
	// memory at once, beyond 16 KiB of each. Past it, a request is refused and a
	// reply is streamed. Zero means 256 MiB. It is at least twice MaxBody.
	MaxBuffered int64
}

// Middleware returns a wrapper that runs a handler inside the Guard: as a read
// for GET and HEAD, and as a write for any other method. It panics if
// config.Lock is nil.
//
// A refusal is an [api.ErrorReply], and means that the handler did not run: 428
// with no token, 400 for a malformed one, 409 for a stale one, 403 for a shared
// holder's write, 408 for a body that stalls, 413 past MaxBody, 429 past
// MaxBuffered, and 503 if the fence's file or the cluster is out of reach.
//
// Requests under one lock run one at a time, and a caller that pauses must not
// block the next holder. So the middleware reads the whole request before it
// enters the Guard, and sends the reply after it leaves; a handler can neither
// flush nor hijack. What a reply has beyond MaxBody is streamed from inside the
// Guard. A caller that stalls for 10 s is dropped; while the middleware is outside
// the Guard, the server's ReadTimeout and WriteTimeout apply instead, if set.
//
// A handler may be wrapped more than once. Each wrapper makes its own checks.
func (g *Guard) Middleware(config HTTPConfig) func(http.Handler) http.Handler {
	if config.Lock == nil {
		panic("fencing: HTTPConfig.Lock is nil")
	}
	config.MaxBody = cmp.Or(config.MaxBody, defaultMaxBody)
	config.Log = cmp.Or(config.Log, slog.Default())
	m := &middleware{HTTPConfig: config, guard: g}
	m.budget.limit = max(cmp.Or(config.MaxBuffered, defaultMaxBuffered), 2*min(config.MaxBody, math.MaxInt64/4)+maxChunkBytes)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := m.serve(w, r, next); err != nil {
				m.refuse(w, r, err)
			}
		})
	}
}

type middleware struct {
	HTTPConfig
	guard  *Guard
	grants grantCache
	budget budget
}

var errNoToken = errors.New("this resource is fenced: take its lock, and send the token in the " + Header + " header")

// serve returns an error only if next did not run.
func (m *middleware) serve(w http.ResponseWriter, r *http.Request, next http.Handler) error {
	token, err := headerToken(r.Header)
	if err != nil {
		return err
	}
	a := access{lock: m.Lock(r), token: token, write: r.Method != http.MethodGet && r.Method != http.MethodHead}
	if err := m.guard.precheck(a); err != nil {
		return err
	}
	if m.Validator != nil {
		if err := m.grants.validate(r.Context(), m.Validator, a); err != nil {
			return err
		}
	}
	body := buffer{budget: &m.budget}
	defer body.release()
	buffered, err := bufferBody(w, r, &body, m.MaxBody)
	if err != nil {
		return err
	}
	reply := &bufferedReply{w: w, limit: m.MaxBody, body: buffer{budget: &m.budget}}
	defer reply.body.release()
	err = m.guard.enter(r.Context(), a, func(ctx context.Context) { next.ServeHTTP(reply, buffered.WithContext(ctx)) })
	if err == nil {
		_, limited := serverTimeouts(r)
		reply.flush(!limited)
	}
	return err
}

func headerToken(header http.Header) (uint64, error) {
	switch values := header.Values(Header); {
	case len(values) > 1:
		return 0, fmt.Errorf("%w: send one %s header, not %d", ErrInvalid, Header, len(values))
	case len(values) == 0 || values[0] == "":
		return 0, errNoToken
	default:
		return ParseToken(values[0])
	}
}

func (m *middleware) refuse(w http.ResponseWriter, r *http.Request, err error) {
	status, refusal := http.StatusBadRequest, api.Error{Code: api.CodeInvalid, Message: err.Error()}
	tooLarge, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case isTooLarge:
		status, refusal.Code = http.StatusRequestEntityTooLarge, api.CodeTooLarge
		refusal.Message = fmt.Sprintf("a fenced request's body may be at most %d bytes", tooLarge.Limit)
	case errors.Is(err, errBody) && errors.Is(err, os.ErrDeadlineExceeded):
		status, refusal.Message = http.StatusRequestTimeout, "the request's body came too slowly, so nothing was done"
	case errors.Is(err, errOverloaded):
		status, refusal.Code = http.StatusTooManyRequests, api.CodeOverloaded
		w.Header().Set("Retry-After", "1")
	case errors.Is(err, ErrInvalid), errors.Is(err, errBody):
	case errors.Is(err, errNoToken):
		status, refusal.Field = http.StatusPreconditionRequired, Header
	case errors.Is(err, ErrStale):
		status, refusal.Code = http.StatusConflict, api.CodeStaleToken
	case errors.Is(err, errSharedWrite):
		status, refusal.Code = http.StatusForbidden, api.CodeForbidden
	default:
		status, refusal.Code = http.StatusServiceUnavailable, api.CodeUnavailable
		refusal.Message = "the token could not be checked, so nothing was done; try again, or see the resource server's log"
		if r.Context().Err() == nil {
			m.Log.Error("refused a request whose token could not be checked", "path", r.URL.Path, "error", err)
		}
	}
	// net/http reads what is left of the body before it replies, or after.
	control := http.NewResponseController(w)
	readLimited, writeLimited := serverTimeouts(r)
	if hasBody(r) && !readLimited && status != http.StatusRequestTimeout {
		_ = control.SetReadDeadline(time.Now().Add(readTimeout))
	}
	if !writeLimited {
		_ = control.SetWriteDeadline(time.Now().Add(readTimeout + writeTimeout))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(api.ErrorReply{Error: &refusal}) // fails only if the caller has gone
}
