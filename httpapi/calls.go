package httpapi

import (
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
		s.setClusterHeaders(r.w)
		r.setWriteDeadline()
		if a.Error == nil {
			writeJSON(r.w, http.StatusOK, kind.Reply(a))
		}
		return a.Error
	}}
}
