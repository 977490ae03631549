package httpapi

import (
	"net/http"
	"runtime"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/service"
)

// An HTTP/1 connection has one request at a time, so the limit on connections
// bounds them. An HTTP/2 connection has thousands, which are counted here.

// maxAnonymous bounds the requests in progress that no key is charged for, beyond
// one on each connection.
const maxAnonymous = 512

// serveKey serves an authenticated request, within its key's share.
func (s *Server) serveKey(r *request, serve func(*Server, *request) *api.Error) {
	key := r.caller.KeyName()
	s.connections.Identify(r.Request, key)
	if r.ProtoMajor == 2 {
		if !s.requests.Take(key, 1) {
			s.refuseAnonymous(r.w, r.Request, service.Overloaded("this key has its share of the node's open requests (--max-connections and --max-waits)"))
			return
		}
		defer s.requests.Return(key, 1)
	}
	defer r.reserved.release()
	defer r.caller.EndTurn()
	if err := serve(s, r); err != nil {
		r.caller.EndTurn()
		r.setWriteDeadline()
		writeError(r.w, err)
	}
	// net/http sends the end of a reply after the handler has returned, where a
	// caller who does not read is not counted. A flush here costs a frame, so it is
	// made only when goroutines have begun to pile up.
	if r.ProtoMajor == 2 && runtime.NumGoroutine() > s.requests.Limit()/4 {
		control := http.NewResponseController(r.w)
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // fails only if closed
		_ = control.Flush()                                        // likewise
	}
}

// anonymous wraps a handler that needs no key.
func (s *Server) anonymous(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // fails only if closed
		if r.ProtoMajor != 2 {
			handler.ServeHTTP(w, r)
			return
		}
		onConn := &clientConnOf(r).anonymous
		defer onConn.Add(-1)
		if onConn.Add(1) > 1 {
			if !s.anonymousRequests.TryAcquire(1) {
				panic(http.ErrAbortHandler) // resets the stream: even a refusal could stay unread
			}
			defer s.anonymousRequests.Release(1)
		}
		handler.ServeHTTP(w, r)
		_ = control.Flush() // so that an unread reply stays counted
	})
}

// refuseAnonymous sends a refusal that no key is charged for.
func (s *Server) refuseAnonymous(w http.ResponseWriter, r *http.Request, err *api.Error) {
	s.anonymous(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { writeError(w, err) })).ServeHTTP(w, r)
}
