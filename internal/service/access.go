package service

import (
	"net"
	"strings"
	"sync/atomic"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
)

// Caller is who sent a request. A front fills in the exported fields and calls
// Authenticate. Until that succeeds, the caller may do nothing.
type Caller struct {
	// Secret is the API key as presented, or empty. A follower passes it on, so
	// a forwarded call has the caller's rights and no more.
	Secret string
	// Address is the caller's HOST:PORT.
	Address string
	// Forwarded says that the request is marked as sent on by a follower, so that
	// it gets one attempt. That is no privilege, and needs no proof.
	Forwarded bool
	// FromPeer says that the front has verified the mark. The follower has then
	// counted the call, and applied the limits for a client's request.
	FromPeer bool
	// Conn may be nil.
	Conn Conn

	key     *keys.Key
	service *Service
	turn    atomic.Pointer[turn]
}

// KeyName returns the name of the caller's key, or "" if it has none or keys are off.
func (c *Caller) KeyName() string {
	if c.key == nil {
		return ""
	}
	return c.key.Name
}

func (c *Caller) host() string {
	host, _, _ := net.SplitHostPort(c.Address)
	return host
}

// anonymousAdmin is every caller's key while keys are off.
var anonymousAdmin = &keys.Key{Role: keys.Admin}

// KeysOn reports whether callers need an API key.
func (s *Service) KeysOn() bool { return s.keys != nil }

// Authenticate finds the key that the caller's secret belongs to.
func (s *Service) Authenticate(caller *Caller) *api.Error {
	caller.service = s
	if !s.KeysOn() {
		caller.key = anonymousAdmin
		return nil
	}
	var known bool
	if caller.key, known = s.keys.Lookup(caller.Secret); known {
		return nil
	}
	s.logUnknownKey(caller)
	if caller.Secret == "" {
		return Refusal(api.CodeUnauthenticated, "this cluster needs an API key: send Authorization: Bearer KEY, or set PICKET_API_KEY")
	}
	return Refusal(api.CodeUnauthenticated, "the API key is not known to %s: check it, and that every node has the same keys file", s.node.Name())
}

func notAuthenticated() *api.Error {
	return Refusal(api.CodeUnauthenticated, "the caller was not authenticated")
}

// isClusterAdmin reports whether the key may act beyond named locks: on other
// keys' claims and sessions, and on the members.
func isClusterAdmin(key *keys.Key) bool { return key.Role == keys.Admin && len(key.Prefixes) == 0 }

// RequireClusterAdmin refuses any caller but an admin whose key has no prefixes.
func (c *Caller) RequireClusterAdmin() *api.Error {
	switch {
	case c.key == nil:
		return notAuthenticated()
	case !isClusterAdmin(c.key):
		return Forbidden("this needs an admin key with no prefixes, and %s is not one", c.key.Name)
	}
	return nil
}

func fsmCaller(key *keys.Key) fsm.Caller {
	return fsm.Caller{Key: key.Name, Admin: isClusterAdmin(key)}
}

// authorize checks a call's role and the locks that it names. It denies by
// default: a call with no row, or whose row names no role, is refused to all.
func authorize(caller *Caller, kind *Kind, c *api.Call) *api.Error {
	key := caller.key
	switch {
	case key == nil:
		return notAuthenticated()
	case kind == nil || kind.role == 0:
		return Forbidden("no key may make this call")
	case kind.clusterWide && !isClusterAdmin(key):
		return caller.RequireClusterAdmin()
	case key.Role < kind.role:
		return Forbidden("the key %s has the role %s, and this needs %s", key.Name, key.Role, kind.role)
	case kind.locks == nil || len(key.Prefixes) == 0:
		return nil
	}
	for _, name := range kind.locks(c) {
		if !key.Allows(name) {
			return Forbidden("the key %s may not use %s: its locks begin with %s", key.Name, name, strings.Join(key.Prefixes, " or "))
		}
	}
	return nil
}
