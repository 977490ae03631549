package httpapi

import (
	"net/http"
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/forward"
	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/raft"
)

// authenticate fills in r.caller.
func (s *Server) authenticate(r *request) *api.Error {
	if !s.service.KeysOn() {
		if err := s.checkHost(r.Request); err != nil {
			return err
		}
	}
	r.caller = service.Caller{Address: r.RemoteAddr, Conn: clientConnOf(r.Request)}
	if from := r.Header.Get(raft.FromHeader); from != "" {
		// Until the switch to format 2, a peer may run a release that sends no proof.
		r.caller.Forwarded = true
		r.caller.FromPeer = s.node.Format() < 2 || s.node.IsPeer(from, r.Header.Get(forward.ProofHeader))
	}
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		r.caller.Secret = strings.TrimSpace(secret)
	}
	return s.service.Authenticate(&r.caller)
}

// checkCluster refuses a request that is meant for another cluster. A stray node
// would otherwise grant a lock that the right cluster has given to somebody else.
func (s *Server) checkCluster(r *http.Request) *api.Error {
	switch wanted, own := r.Header.Get(clusterHeader), s.node.Cluster(); {
	case wanted == "" || wanted == own:
		return nil
	case own == "":
		return service.Refusal(api.CodeUnavailable, "this node has not joined a cluster yet; nothing was done")
	default:
		return service.Refusal(api.CodeUnavailable, "this node belongs to another cluster, %s, than the request's Picket-Cluster; nothing was done", own)
	}
}
