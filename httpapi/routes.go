package httpapi

import (
	_ "embed"
	"net/http"
	"strings"

	"github.com/gorilla/mux"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/httpapi/ui"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/raft"
)

//go:embed openapi.json
var openAPI []byte

// request is an HTTP request whose caller is known.
type request struct {
	*http.Request
	w http.ResponseWriter
	// key is nil on a route that needs none.
	key *keys.Key
}

// forwarded reports whether a follower sent the request, which must then go
// no further. The header gives no rights, so it needs no proof.
func (r *request) forwarded() bool { return r.Header.Get(raft.FromHeader) != "" }

// route.serve returns an error only if it has written nothing.
type route struct {
	method, path string
	public       bool
	serve        func(*Server, *request) *api.Error
}

// routes are tried in order, so the busiest come first. A lock's name is never
// part of a path, where routers and proxies would tidy it into another.
var routes = []route{
	{method: http.MethodPost, path: "/v1/batch", serve: (*Server).batch},
	{method: http.MethodPost, path: "/v1/acquire", serve: single(fromBody, func(c *api.Call) **api.AcquireRequest { return &c.Acquire })},
	{method: http.MethodPost, path: "/v1/release", serve: single(fromBody, func(c *api.Call) **api.IDRequest { return &c.Release })},
	{method: http.MethodPost, path: "/v1/renew", serve: single(fromBody, func(c *api.Call) **api.IDRequest { return &c.Renew })},
	{method: http.MethodGet, path: "/v1/validate", serve: single(fromQuery, func(c *api.Call) **api.ValidateRequest { return &c.Validate })},
	{method: http.MethodPost, path: "/v1/sessions/{id}/renew", serve: single(fromPath, func(c *api.Call) **api.IDRequest { return &c.RenewSession })},
	{method: http.MethodPost, path: "/v1/sessions", serve: single(fromOptionalBody, func(c *api.Call) **api.SessionRequest { return &c.OpenSession })},
	{method: http.MethodDelete, path: "/v1/sessions/{id}", serve: single(fromPath, func(c *api.Call) **api.IDRequest { return &c.CloseSession })},
	{method: http.MethodGet, path: "/v1/sessions/{id}", serve: single(fromPath, func(c *api.Call) **api.IDRequest { return &c.Session })},
	{method: http.MethodGet, path: "/v1/sessions", serve: single(fromQuery, func(c *api.Call) **api.SessionsRequest { return &c.Sessions })},
	{method: http.MethodGet, path: "/v1/lock", serve: single(fromQuery, func(c *api.Call) **api.LockRequest { return &c.Lock })},
	{method: http.MethodGet, path: "/v1/locks", serve: single(fromQuery, func(c *api.Call) **api.LocksRequest { return &c.Locks })},
	{method: http.MethodPost, path: "/v1/revoke", serve: single(fromBody, func(c *api.Call) **api.RevokeRequest { return &c.Revoke })},
	{method: http.MethodGet, path: "/v1/events", serve: (*Server).events},
	{method: http.MethodGet, path: "/v1/status", serve: (*Server).status},
	{method: http.MethodGet, path: "/v1/members", serve: (*Server).listMembers},
	{method: http.MethodPost, path: "/v1/members", serve: (*Server).addMember},
	{method: http.MethodDelete, path: "/v1/members/{name}", serve: (*Server).removeMember},
	{method: http.MethodPost, path: "/v1/leader", serve: (*Server).transferLeadership},
	{method: http.MethodGet, path: "/metrics", serve: (*Server).metrics},
	{method: http.MethodGet, path: "/healthz", public: true, serve: (*Server).healthy},
	{method: http.MethodGet, path: "/readyz", public: true, serve: (*Server).ready},
	{method: http.MethodGet, path: "/openapi.json", public: true, serve: (*Server).description},
}

// Routes lists each route as "METHOD /path", but for the dashboard's files
// and the peers' endpoint.
func Routes() []string {
	var list []string
	for _, r := range routes {
		list = append(list, r.method+" "+r.path)
	}
	return list
}

func (s *Server) newRouter() *mux.Router {
	router := mux.NewRouter().SkipClean(true)
	for _, r := range routes {
		methods := []string{r.method}
		if r.public {
			methods = append(methods, http.MethodHead)
		}
		router.Handle(r.path, s.routeHandler(r)).Methods(methods...)
	}
	router.PathPrefix("/raft/").HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.node.ServePeer(w, r); err != nil {
			writeError(w, forbidden("%v", err))
		}
	})
	router.PathPrefix("/ui/").Handler(ui.Handler()).Methods(http.MethodGet, http.MethodHead)
	for _, path := range []string{"/", "/ui"} {
		router.Handle(path, http.RedirectHandler("/ui/", http.StatusFound)).Methods(http.MethodGet, http.MethodHead)
	}
	router.NotFoundHandler = http.HandlerFunc(s.noRoute)
	router.MethodNotAllowedHandler = router.NotFoundHandler
	return router
}

func (s *Server) routeHandler(rt route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		req := &request{Request: r, w: w}
		var err *api.Error
		if !rt.public {
			req.key, err = s.authenticate(r)
		}
		if err == nil {
			err = rt.serve(s, req)
		}
		if err != nil {
			writeError(w, err)
		}
	})
}

// noRoute tells a wrong method from a wrong path.
func (s *Server) noRoute(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		var match mux.RouteMatch
		if s.router.Match(&http.Request{Method: method, URL: r.URL}, &match) && match.MatchErr == nil {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		writeError(w, refusal(api.CodeNotFound, "there is no such route; /openapi.json lists them"))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	writeError(w, refusal(api.CodeMethodNotAllowed, "this route takes %s, not %s", strings.Join(allowed, " or "), r.Method))
}

func (s *Server) status(r *request) *api.Error {
	writeJSON(r.w, http.StatusOK, s.node.Status())
	return nil
}

func (s *Server) metrics(r *request) *api.Error {
	s.metricsHandler.ServeHTTP(r.w, r.Request)
	return nil
}

type probeReply struct {
	OK bool `json:"ok"`
}

func (s *Server) healthy(r *request) *api.Error {
	if s.node.Err() != nil {
		return refusal(api.CodeUnavailable, "this node has failed; its log says why")
	}
	writeJSON(r.w, http.StatusOK, probeReply{true})
	return nil
}

func (s *Server) ready(r *request) *api.Error {
	if !s.node.Ready() {
		return refusal(api.CodeUnavailable, "this node has not caught up with a leader, or is stopping; see /v1/status")
	}
	writeJSON(r.w, http.StatusOK, probeReply{true})
	return nil
}

func (*Server) description(r *request) *api.Error {
	r.w.Header().Set("Content-Type", "application/json")
	_, _ = r.w.Write(openAPI) // a failure means that the caller has gone
	return nil
}
