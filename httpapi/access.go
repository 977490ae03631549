package httpapi

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/raft"
)

// authenticate fills in r.caller.
func (s *Server) authenticate(r *request) *api.Error {
	if cluster := r.Header.Get(clusterHeader); cluster != "" && cluster != s.node.Cluster() {
		return service.Refusal(api.CodeUnavailable, "this node belongs to another cluster")
	}
	if !s.service.KeysOn() {
		if err := s.checkHost(r.Request); err != nil {
			return err
		}
	}
	// Anybody can send FromHeader. That is safe, because it gives no rights.
	r.caller = service.Caller{Address: r.RemoteAddr, Forwarded: r.Header.Get(raft.FromHeader) != "", Conn: clientConnOf(r.Request)}
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		r.caller.Secret = strings.TrimSpace(secret)
	}
	return s.service.Authenticate(&r.caller)
}

// checkHost prevents DNS rebinding, in which a web page points its own domain at
// a node that has no keys. A node that listens beyond loopback may have names
// that it does not know, so it applies the check to browsers only.
func (s *Server) checkHost(r *http.Request) *api.Error {
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return nil
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	browser := r.Header.Get("Origin") != "" || strings.HasPrefix(r.UserAgent(), "Mozilla/")
	if host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") || slices.Contains(s.config.Hosts, host) || s.config.Exposed && !browser {
		return nil
	}
	return service.Forbidden("a node without --keys-file does not answer to the Host %q: use its IP address, localhost or its name in --peers, or turn keys on", host)
}
