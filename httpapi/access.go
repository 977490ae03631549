package httpapi

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
)

// anonymousAdmin is every caller's key while keys are off.
var anonymousAdmin = &keys.Key{Role: keys.Admin}

func (s *Server) authenticate(r *http.Request) (*keys.Key, *api.Error) {
	if cluster := r.Header.Get(clusterHeader); cluster != "" && cluster != s.node.Cluster() {
		return nil, refusal(api.CodeUnavailable, "this node belongs to another cluster")
	}
	if s.config.Keys == nil {
		return anonymousAdmin, s.checkHost(r)
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, refusal(api.CodeUnauthenticated, "this cluster needs an API key: send Authorization: Bearer KEY, or set PICKET_API_KEY")
	}
	key, ok := s.config.Keys.Lookup(strings.TrimSpace(secret))
	if !ok {
		return nil, refusal(api.CodeUnauthenticated, "the API key is not known to %s: check it, and that every node has the same keys file", s.node.Name())
	}
	return key, nil
}

// checkHost stops a web page from driving a node that has no keys, by pointing
// its own domain at the node's address. An exposed node may have names that it
// does not know of, so there only browsers are held to this.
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
	return forbidden("a node without --keys-file does not answer to the Host %q: use its IP address, localhost or its name in --peers, or turn keys on", host)
}

// isClusterAdmin reports whether the key may act beyond named locks: on others'
// claims and sessions, and on the cluster.
func isClusterAdmin(key *keys.Key) bool { return key.Role == keys.Admin && len(key.Prefixes) == 0 }

func requireClusterAdmin(key *keys.Key) *api.Error {
	if !isClusterAdmin(key) {
		return forbidden("this needs an admin key with no prefixes, and %s is not one", key.Name)
	}
	return nil
}

func callerOf(key *keys.Key) fsm.Caller { return fsm.Caller{Key: key.Name, Admin: isClusterAdmin(key)} }

// authorize checks a call's role and the locks that it names.
func authorize(key *keys.Key, c *api.Call) *api.Error {
	role, names := keys.Lock, []string(nil)
	switch {
	case key == anonymousAdmin:
		return nil
	case c.Sessions != nil:
		return requireClusterAdmin(key)
	case c.Acquire != nil:
		names = c.Acquire.Names()
	case c.Revoke != nil:
		role, names = keys.Admin, []string{c.Revoke.Lock}
	case c.Validate != nil:
		role, names = keys.Read, []string{c.Validate.Lock}
	case c.Lock != nil:
		role, names = keys.Read, []string{c.Lock.Name}
	case c.Locks != nil, c.Events != nil:
		role = keys.Read
	}
	if key.Role < role {
		return forbidden("the key %s has the role %s, and this needs %s", key.Name, key.Role, role)
	}
	for _, name := range names {
		if !key.Allows(name) {
			return forbidden("the key %s may not use %s: its locks begin with %s", key.Name, name, strings.Join(key.Prefixes, " or "))
		}
	}
	return nil
}

// visiblePrefixes returns the part of a prefix that the key may see: sorted,
// and with none that begins with another.
func visiblePrefixes(key *keys.Key, prefix string) []string {
	if key.Allows(prefix) {
		return []string{prefix}
	}
	var within []string
	for _, p := range slices.Sorted(slices.Values(key.Prefixes)) {
		if strings.HasPrefix(p, prefix) && (within == nil || !strings.HasPrefix(p, within[len(within)-1])) {
			within = append(within, p)
		}
	}
	return within
}

// visibleEvent reports whether the event has a lock under the prefix that the
// key may see. It takes out the locks that the key may not.
func visibleEvent(key *keys.Key, prefix string, e *api.Event) bool {
	if hidden := func(name string) bool { return !key.Allows(name) }; slices.ContainsFunc(e.Locks, hidden) {
		e.Locks = slices.DeleteFunc(slices.Clone(e.Locks), hidden)
	}
	return slices.ContainsFunc(e.Locks, func(name string) bool { return strings.HasPrefix(name, prefix) })
}

// visibleDeadlock names the cycle in the message, as far as the key may see it.
func visibleDeadlock(key *keys.Key, err *api.Error) *api.Error {
	const mostSteps = 16
	visible := *err
	visible.Cycle = slices.Clone(err.Cycle)
	var steps []string
	for i, step := range err.Cycle {
		text := describeStep(step)
		if !key.Allows(step.WaitsFor) {
			visible.Cycle[i], text = api.CycleStep{}, "a claim waits for a lock that this key may not see"
		}
		if i < mostSteps {
			steps = append(steps, text)
		}
	}
	if len(steps) > 1 {
		visible.Message += ". The cycle: " + strings.Join(steps, "; ")
	}
	return &visible
}

func describeStep(step api.CycleStep) string {
	who := "a claim"
	switch {
	case step.Owner != "" && step.Label != "":
		who = step.Owner + " (" + step.Label + ")"
	case step.Owner != "" || step.Label != "":
		who = step.Owner + step.Label
	}
	return who + " waits for " + step.WaitsFor
}
