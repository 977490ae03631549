package httpapi

import (
	"bytes"
	"net/http"
	"strings"
	"sync"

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
		err := decode(s, r, kind.NewRequest(&c))
		if err == nil && service.AsksToWait(&c) {
			err = s.reserveWait(r)
		}
		if err != nil {
			s.service.Count(&r.caller, kind, err)
			return err
		}
		if c.Events != nil && acceptsEventStream(r) {
			return s.streamEvents(r, *c.Events)
		}
		a := s.service.ExecuteOne(r.Context(), &r.caller, c)
		s.setClusterHeaders(r.w)
		s.writeAnswer(r, kind, a)
		return nil
	}}
}

var replyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// writeAnswer sends the answer to a single call.
func (s *Server) writeAnswer(r *request, kind *service.Kind, a *api.Answer) {
	text := replyBuffers.Get().(*bytes.Buffer)
	defer replyBuffers.Put(text)
	text.Reset()
	var body any = api.ErrorReply{Error: a.Error}
	if a.Error == nil {
		body = kind.Reply(a)
	}
	_ = newEncoder(text).Encode(body) // cannot fail for these types
	if text.Len() <= freeReply {
		r.caller.EndTurn()
		r.setWriteDeadline()
		writeHeader(r.w, a.Error)
		_, _ = text.WriteTo(r.w) // a failure means that the caller has gone
		return
	}
	reserved, instead := s.reserveAnswer(r, a, text.Len())
	if instead != nil {
		*text = bytes.Buffer{}
		r.caller.EndTurn()
		r.setWriteDeadline()
		writeError(r.w, instead.Error)
		return
	}
	writeHeader(r.w, a.Error)
	r.writeReserved(text, &reserved)
}
