package httpapi

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/service"
)

// callRoute returns the route of one row of the service's table of calls.
func callRoute(kind *service.Kind) route {
	method, path, _ := strings.Cut(kind.Route, " ")
	decode := (*Server).fromBody
	switch {
	case strings.Contains(path, "{id}"):
		decode = (*Server).fromPath
	case method == http.MethodGet:
		decode = (*Server).fromQuery
	case kind.AllOptional:
		decode = (*Server).fromOptionalBody
	}
	return route{method: method, path: path, serve: func(s *Server, r *request) *api.Error {
		var c api.Call
		if err := decode(s, r, kind.NewRequest(&c)); err != nil {
			s.service.Count(&r.caller, kind, err)
			return err
		}
		if c.Events != nil && acceptsEventStream(r) {
			return s.streamEvents(r, *c.Events)
		}
		a := s.service.ExecuteOne(r.Context(), &r.caller, c)
		s.setLeaderHeader(r.w)
		r.setWriteDeadline()
		if a.Error == nil {
			writeJSON(r.w, http.StatusOK, kind.Reply(a))
		}
		return a.Error
	}}
}

func (s *Server) batch(r *request) *api.Error {
	var batch api.Batch
	if err := s.fromBody(r, &batch); err != nil {
		return err
	}
	if len(batch.Calls) == 0 {
		return service.Invalid("calls", fmt.Sprintf("must list 1 to %d calls", api.MaxBatchCalls))
	}
	for i := range batch.Calls {
		if _, count := service.KindOf(&batch.Calls[i]); count != 1 {
			return service.Invalid("calls", fmt.Sprintf(`must each name one call, as in {"release":{"id":"…"}}, but number %d names %d`, i, count))
		}
	}
	setContentType(r.w, "application/x-ndjson")
	lines := &answerLines{server: s, to: r}
	s.service.Execute(r.Context(), &r.caller, batch.Calls, lines)
	lines.write()
	return nil
}

// answerLines is the service.Sink of a batch. It writes one answer a line, and
// those that are ready together in one write.
type answerLines struct {
	server  *Server
	to      *request
	pending bytes.Buffer
}

func (l *answerLines) Add(a *api.Answer) {
	const maxPending = 64 << 10
	_ = newEncoder(&l.pending).Encode(a) // cannot fail for these types
	if l.pending.Len() > maxPending {
		l.Flush()
	}
}

func (l *answerLines) Flush() {
	if l.pending.Len() > 0 {
		l.Acknowledge()
	}
}

// Acknowledge sends the reply's headers, even with no answer to follow them yet.
func (l *answerLines) Acknowledge() {
	l.write()
	_ = http.NewResponseController(l.to.w).Flush() // a failure cancels the request's context
}

func (l *answerLines) write() {
	l.server.setLeaderHeader(l.to.w)
	l.to.setWriteDeadline()
	_, _ = l.pending.WriteTo(l.to.w) // a failure cancels the request's context
	l.pending.Reset()
}
