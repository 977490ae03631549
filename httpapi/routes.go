package httpapi

import (
	_ "embed"
	"net/http"
	"strings"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/httpapi/ui"
	"github.com/picketlock/picket/internal/service"
)

//go:embed openapi.json
var openAPI []byte

// request is an HTTP request with its reply and its caller.
type request struct {
	*http.Request
	w http.ResponseWriter
	// caller is zero on a public route.
	caller service.Caller
	// reserved is the memory that the request is charged for.
	reserved reservation
}

// route.serve returns an error only if it has written nothing.
type route struct {
	method, path string
	public       bool
	serve        func(*Server, *request) *api.Error
}

// routes are matched in order, so the most frequent come first. A lock's name is
// never part of a path, where routers and proxies would normalize it into another.
var routes = func() []route {
	all := []route{{method: http.MethodPost, path: "/v1/batch", serve: (*Server).batch}}
	for kind := range service.Kinds() {
		all = append(all, callRoute(kind))
	}
	return append(all, nodeRoutes...)
}()

// nodeRoutes are the routes that are not calls on locks.
var nodeRoutes = []route{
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

// Routes lists each route as "METHOD /path", except for the dashboard's files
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
			s.refuseAnonymous(w, r, service.Forbidden("%v", err))
		}
	})
	router.PathPrefix("/ui/").Handler(s.anonymous(ui.Handler())).Methods(http.MethodGet, http.MethodHead)
	for _, path := range []string{"/", "/ui"} {
		router.Handle(path, s.anonymous(http.HandlerFunc(redirectToDashboard))).Methods(http.MethodGet, http.MethodHead)
	}
	router.NotFoundHandler = s.anonymous(http.HandlerFunc(s.noRoute))
	router.MethodNotAllowedHandler = router.NotFoundHandler
	return router
}

// redirectToDashboard sends a relative Location, which stays under a proxy's path
// prefix. http.Redirect would make it absolute.
func redirectToDashboard(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Location", "ui/")
	w.WriteHeader(http.StatusFound)
}

func (s *Server) routeHandler(rt route) http.Handler {
	if rt.public {
		return s.anonymous(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := rt.serve(s, &request{Request: r, w: w}); err != nil {
				writeError(w, err)
			}
		}))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		req := &request{Request: r, w: w}
		if err := s.authenticate(req); err != nil {
			s.refuseAnonymous(w, r, err)
			return
		}
		s.serveKey(req, rt.serve)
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
		writeError(w, service.Refusal(api.CodeNotFound, "there is no such route; /openapi.json lists them"))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	writeError(w, service.Refusal(api.CodeMethodNotAllowed, "this route takes %s, not %s", strings.Join(allowed, " or "), r.Method))
}

func (s *Server) status(r *request) *api.Error {
	writeJSON(r.w, http.StatusOK, s.node.Status())
	return nil
}

func (s *Server) metrics(r *request) *api.Error {
	if err := r.takeTurn(); err != nil {
		return err
	}
	r.setWriteDeadline()
	visible := prometheus.Gatherers{s.config.Metrics, s.service.KeyMetrics(&r.caller)}
	promhttp.HandlerFor(visible, promhttp.HandlerOpts{}).ServeHTTP(r.w, r.Request)
	return nil
}

type probeReply struct {
	OK bool `json:"ok"`
}

func (s *Server) healthy(r *request) *api.Error {
	if s.node.Err() != nil {
		return service.Refusal(api.CodeUnavailable, "this node has failed; its log says why")
	}
	writeJSON(r.w, http.StatusOK, probeReply{true})
	return nil
}

func (s *Server) ready(r *request) *api.Error {
	if !s.node.Ready() {
		return service.Refusal(api.CodeUnavailable, "this node has not caught up with a leader, or is stopping; see /v1/status")
	}
	writeJSON(r.w, http.StatusOK, probeReply{true})
	return nil
}

func (*Server) description(r *request) *api.Error {
	r.w.Header().Set("Content-Type", "application/json")
	_, _ = r.w.Write(openAPI) // a failure means that the caller has gone
	return nil
}
