package httpapi

import (
	"cmp"
	"net/http"

	"github.com/gorilla/mux"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/service"
)

// The service checks the key for each change. The handlers check it too, so
// that a caller without the right is told that first, whatever its body holds.

func (s *Server) listMembers(r *request) *api.Error {
	if err := s.fromQuery(r, new(struct{})); err != nil {
		return err
	}
	return s.serveMembers(r, service.ListMembers, api.MemberRequest{})
}

func (s *Server) addMember(r *request) *api.Error {
	var member api.MemberRequest
	if err := cmp.Or(s.service.RequireClusterAdmin(&r.caller), s.fromBody(r, &member)); err != nil {
		return err
	}
	return s.serveMembers(r, service.AddMember, member)
}

func (s *Server) removeMember(r *request) *api.Error {
	if err := cmp.Or(s.service.RequireClusterAdmin(&r.caller), s.fromOptionalBody(r, new(struct{}))); err != nil {
		return err
	}
	return s.serveMembers(r, service.RemoveMember, api.MemberRequest{Name: mux.Vars(r.Request)["name"]})
}

func (s *Server) transferLeadership(r *request) *api.Error {
	var target struct {
		Name string `json:"name"`
	}
	if err := cmp.Or(s.service.RequireClusterAdmin(&r.caller), s.fromOptionalBody(r, &target)); err != nil {
		return err
	}
	return s.serveMembers(r, service.TransferLeadership, api.MemberRequest{Name: target.Name})
}

func (s *Server) serveMembers(r *request, op service.MemberOp, member api.MemberRequest) *api.Error {
	cluster, err := s.service.Members(r.Context(), &r.caller, service.MemberTask{Op: op, MemberRequest: member})
	s.setClusterHeaders(r.w)
	if err == nil {
		writeJSON(r.w, http.StatusOK, cluster)
	}
	return err
}
