package httpapi

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/picketlock/picket/api"
)

// single serves a route that is one call: in is where its fields come from,
// and field says which call it is.
func single[T any](in source[T], field func(*api.Call) **T) func(*Server, *request) *api.Error {
	return func(s *Server, r *request) *api.Error {
		var c api.Call
		*field(&c) = new(T)
		if err := in(s, r, *field(&c)); err != nil {
			s.count(r, &c, err)
			return err
		}
		return s.serveCall(r, c)
	}
}

func (s *Server) serveCall(r *request, c api.Call) *api.Error {
	a := s.executeOne(r, c)
	s.setLeaderHeader(r.w)
	r.setWriteDeadline()
	if a.Error == nil {
		writeJSON(r.w, http.StatusOK, bodyOf(a))
	}
	return a.Error
}

func (s *Server) executeOne(r *request, c api.Call) *api.Answer {
	var last lastAnswer
	s.execute(r, []api.Call{c}, &last)
	return last.Answer
}

type lastAnswer struct{ *api.Answer }

func (l *lastAnswer) add(a *api.Answer) { l.Answer = a }
func (*lastAnswer) flush()              {}
func (*lastAnswer) acknowledge()        {}

// bodyOf returns the one field that is set.
func bodyOf(a *api.Answer) any {
	switch {
	case a.Acquire != nil:
		return a.Acquire
	case a.Release != nil:
		return a.Release
	case a.Renew != nil:
		return a.Renew
	case a.Validate != nil:
		return a.Validate
	case a.Revoke != nil:
		return a.Revoke
	case a.OpenSession != nil:
		return a.OpenSession
	case a.RenewSession != nil:
		return a.RenewSession
	case a.CloseSession != nil:
		return a.CloseSession
	case a.Session != nil:
		return a.Session
	case a.Sessions != nil:
		return a.Sessions
	case a.Lock != nil:
		return a.Lock
	case a.Locks != nil:
		return a.Locks
	default:
		return a.Events
	}
}

// kindOf names a call, and says how many of its fields are set.
func kindOf(c *api.Call) (kind string, count int) {
	for _, k := range [...]struct {
		name string
		set  bool
	}{
		{"acquire", c.Acquire != nil}, {"release", c.Release != nil}, {"renew", c.Renew != nil},
		{"validate", c.Validate != nil}, {"revoke", c.Revoke != nil},
		{"open_session", c.OpenSession != nil}, {"renew_session", c.RenewSession != nil}, {"close_session", c.CloseSession != nil},
		{"session", c.Session != nil}, {"sessions", c.Sessions != nil},
		{"lock", c.Lock != nil}, {"locks", c.Locks != nil}, {"events", c.Events != nil},
	} {
		if k.set {
			kind, count = k.name, count+1
		}
	}
	return kind, count
}

func (s *Server) count(r *request, c *api.Call, err *api.Error) {
	outcome := "ok"
	if err != nil {
		outcome = string(err.Code)
	}
	if kind, _ := kindOf(c); !r.forwarded() {
		s.calls.WithLabelValues(kind, outcome).Inc()
	}
}

func (s *Server) batch(r *request) *api.Error {
	var batch api.Batch
	if err := fromBody(s, r, &batch); err != nil {
		return err
	}
	if len(batch.Calls) == 0 {
		return invalid("calls", fmt.Sprintf("must list 1 to %d calls", api.MaxBatchCalls))
	}
	for i := range batch.Calls {
		if _, count := kindOf(&batch.Calls[i]); count != 1 {
			return invalid("calls", fmt.Sprintf(`must each name one call, as in {"release":{"id":"…"}}, but number %d names %d`, i, count))
		}
	}
	setContentType(r.w, "application/x-ndjson")
	lines := &answerLines{server: s, to: r}
	s.execute(r, batch.Calls, lines)
	lines.write()
	return nil
}

// answerLines writes a batch's answers, those that are ready together in one piece.
type answerLines struct {
	server  *Server
	to      *request
	pending bytes.Buffer
}

func (l *answerLines) add(a *api.Answer) {
	const mostPending = 64 << 10
	_ = newEncoder(&l.pending).Encode(a) // cannot fail for these types
	if l.pending.Len() > mostPending {
		l.flush()
	}
}

func (l *answerLines) flush() {
	if l.pending.Len() > 0 {
		l.acknowledge()
	}
}

// acknowledge sends the reply's head, even with no answer to follow it yet.
func (l *answerLines) acknowledge() {
	l.write()
	_ = http.NewResponseController(l.to.w).Flush() // a failure ends the request's context
}

func (l *answerLines) write() {
	l.server.setLeaderHeader(l.to.w)
	l.to.setWriteDeadline()
	_, _ = l.pending.WriteTo(l.to.w) // a failure ends the request's context
	l.pending.Reset()
}
