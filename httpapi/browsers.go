package httpapi

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/service"
)

// dashboardHeader is on each of the dashboard's calls. A page can add a header
// to a cross-origin request only if a CORS preflight allows it, and a node
// allows none. So the header shows that the browser saw the call as same-origin.
const dashboardHeader = "Picket-Dashboard"

// checkOrigin refuses a write that a web page of another origin sent.
func (s *Server) checkOrigin(r *http.Request) *api.Error {
	if s.origins.Check(r) == nil {
		return nil
	}
	// Over plain HTTP a browser sends no Sec-Fetch-Site, so Check compared Origin
	// with Host, which a proxy may have replaced. The Origin is then the host that
	// the browser used, so without keys it must pass the check for DNS rebinding.
	origin, err := url.Parse(r.Header.Get("Origin"))
	if err != nil || origin.Host == "" || r.Header.Get("Sec-Fetch-Site") != "" || r.Header.Get(dashboardHeader) == "" {
		return service.Forbidden("a web page of another origin may not call this node")
	}
	if host := hostName(origin.Host); !s.service.KeysOn() && !s.knowsHost(host) {
		return unknownHost(host)
	}
	return nil
}

// checkHost prevents DNS rebinding, in which a web page points its own domain at
// a node that has no keys.
func (s *Server) checkHost(r *http.Request) *api.Error {
	host := hostName(r.Host)
	browser := r.Header.Get("Origin") != "" || strings.HasPrefix(r.UserAgent(), "Mozilla/")
	switch {
	case s.knowsHost(host):
	case s.config.Exposed && !browser:
		// Beyond loopback, programs may reach the node under names that it does not know.
	case !strings.Contains(host, ".") && (!browser || r.Header.Get("Sec-Fetch-Site") != ""):
		// By default nginx sends the name of its upstream block, which is no public
		// domain. A browser sends Sec-Fetch-Site only to https and loopback URLs,
		// neither of which can be rebound.
	default:
		return unknownHost(host)
	}
	return nil
}

func (s *Server) knowsHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(s.config.Hosts, func(known string) bool { return hostName(known) == host })
}

// hostName returns the host of HOST or HOST:PORT, in the form that is compared.
func hostName(address string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: address}).Hostname(), "."))
}

func unknownHost(host string) *api.Error {
	return service.Forbidden("a node without --keys-file does not answer to the Host %q: use its IP address, localhost or its name in --peers, add the name to --allowed-hosts, or turn keys on", host)
}
