package fenceproxy

import (
	"cmp"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	errOutsideBase = errors.New("the upstream redirected to a path outside --upstream, which the caller could reach only by going round the fence")

	// reference splits a URL into scheme, authority, path and the rest. Unlike
	// url.Parse it accepts bad escapes, as clients do, and changes none.
	reference = regexp.MustCompile(`^(?is)(?:(https?:)?//([^/?#]*))?([^?#]*)(.*)$`)
	// These find the URLs in headers that hold more than a URL.
	linkURL    = regexp.MustCompile(`<([^>]*)>`)
	refreshURL = regexp.MustCompile(`^(?i)[\d.]*\s*[;,\s]\s*(?:url\s*=\s*)?['"]?([^'"]*)`)
)

// linkRewriter rewrites the URLs in one reply's headers, so that a caller that
// follows them comes back through the proxy and not straight to the upstream.
//
// It writes them relative to the request's path. They are then right under any
// host, scheme and path prefix that another proxy puts in front of this one.
type linkRewriter struct {
	upstream *url.URL
	address  netip.Addr    // the upstream's, on this connection
	request  *http.Request // as the caller sent it
}

func (l linkRewriter) rewriteHeaders(reply *http.Response) error {
	reply.Header.Del("Alt-Svc") // it offers another port of the upstream
	for name, values := range reply.Header {
		redirect := name == "Refresh" || (name == "Location" && reply.StatusCode/100 == 3)
		var rewrite func(string) (string, bool)
		switch {
		case strings.HasSuffix(name, "Location"), name == "Azure-Asyncoperation":
			rewrite = func(value string) (string, bool) { return l.rewrite(value, redirect) }
		case name == "Link":
			rewrite = func(value string) (string, bool) { return l.rewriteMatches(linkURL, value, redirect) }
		case name == "Refresh":
			rewrite = func(value string) (string, bool) { return l.rewriteMatches(refreshURL, value, redirect) }
		default:
			continue
		}
		var kept []string
		for _, value := range values {
			if value, ok := rewrite(value); ok {
				kept = append(kept, value)
			} else if redirect && name == "Location" {
				return errOutsideBase
			}
		}
		reply.Header[name] = kept
	}
	return nil
}

// rewriteMatches rewrites the first group of each match of pattern.
func (l linkRewriter) rewriteMatches(pattern *regexp.Regexp, value string, redirect bool) (string, bool) {
	for _, at := range slices.Backward(pattern.FindAllStringSubmatchIndex(value, -1)) {
		target, ok := l.rewrite(value[at[2]:at[3]], redirect)
		if !ok {
			return "", false
		}
		value = value[:at[2]] + target + value[at[3]:]
	}
	return value, true
}

// rewrite reports false for a URL of the upstream that the proxy cannot serve.
func (l linkRewriter) rewrite(target string, redirect bool) (string, bool) {
	parts := reference.FindStringSubmatch(target)
	scheme, authority, targetPath, rest := strings.ToLower(parts[1]), parts[2], parts[3], parts[4]
	authority = authority[strings.LastIndex(authority, "@")+1:]
	toProxy := strings.EqualFold(authority, l.request.Host)
	switch {
	case authority == "" && !strings.HasPrefix(targetPath, "/"):
		return target, true // already relative, or of another scheme
	case authority != "" && !toProxy && !l.isUpstream(scheme, authority):
		return target, true
	}
	cleaned := removeDotSegments(cmp.Or(targetPath, "/"))
	// An upstream that honours X-Forwarded-Prefix has added it already.
	if prefix := l.request.Header.Get("X-Forwarded-Prefix"); prefix != "" {
		if _, ambiguous := cutPathPrefix(l.request.URL.EscapedPath(), prefix); !ambiguous {
			cleaned, _ = cutPathPrefix(cleaned, prefix)
		}
	}
	proxyPath, inBase := cutPathPrefix(cleaned, l.upstream.EscapedPath())
	switch {
	case !inBase && authority != "" && !toProxy:
		return "", false
	case authority == "" && proxyPath == cleaned && !redirect:
		// Programs join such a path to their base URL themselves, as that of a
		// resource just created.
		return target, true
	}
	depth := max(strings.Count(l.request.URL.EscapedPath(), "/")-1, 0)
	return cmp.Or(strings.Repeat("../", depth), "./") + proxyPath[1:] + rest, true
}

// isUpstream reports whether a URL's authority names the upstream, as it was
// configured or as a server is apt to name itself.
func (l linkRewriter) isUpstream(scheme, authority string) bool {
	u := &url.URL{Host: authority}
	host := strings.TrimSuffix(u.Hostname(), ".")
	sameHost := strings.EqualFold(host, strings.TrimSuffix(l.upstream.Hostname(), "."))
	if sameHost && u.Port() == "" {
		return true // it has left out its port, or is redirecting to https
	}
	if portOf(cmp.Or(strings.TrimSuffix(scheme, ":"), l.upstream.Scheme), u) != portOf(l.upstream.Scheme, l.upstream) {
		return false
	}
	address, err := netip.ParseAddr(host)
	if err != nil {
		return sameHost || strings.EqualFold(host, "localhost")
	}
	return sameHost || address.Unmap() == l.address.Unmap() || address.IsLoopback() || address.IsUnspecified()
}

func portOf(scheme string, u *url.URL) string {
	if scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

// cutPathPrefix removes whole segments. Its result starts with a slash.
func cutPathPrefix(p, prefix string) (string, bool) {
	rest, found := strings.CutPrefix(p, strings.TrimSuffix(prefix, "/"))
	if !found || (rest != "" && rest[0] != '/') {
		return p, false
	}
	return cmp.Or(rest, "/"), true
}

func removeDotSegments(p string) string {
	if !strings.Contains(p+"/", "/../") {
		return p
	}
	cleaned := path.Clean(p)
	if cleaned != "/" && (strings.HasSuffix(p, "/") || strings.HasSuffix(p, "/..")) {
		cleaned += "/"
	}
	return cleaned
}
