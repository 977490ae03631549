package fenceproxy

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/picketlock/picket/api"
)

var (
	placeholder = regexp.MustCompile(`\{(\w+)\}`)
	wildcard    = regexp.MustCompile(`^\{(\w+)(\.\.\.)?\}$`)

	errNoRoute = errors.New("this proxy fences no such path, and forwards nothing unfenced")
)

// Routes says which lock guards a path.
type Routes struct {
	lock     string
	patterns [][]patternSegment // none: lock is a plain name, and guards every path
}

// patternSegment is one segment of a pattern: literal text, or a wildcard.
type patternSegment struct {
	text     string // or the wildcard's name
	wildcard bool
	rest     bool // the wildcard takes all the remaining segments
}

// ParseRoutes reads the values of --lock and --path. A pattern such as
// /stock/{item} matches that path and all below it, and fills in {item} in the
// lock's name. The first pattern that matches is used.
func ParseRoutes(lock string, patterns []string) (Routes, error) {
	call := api.Call{Lock: &api.LockRequest{Name: lock}}
	if refusal := call.Check(); refusal != nil {
		return Routes{}, fmt.Errorf("--lock: %s", refusal.Message)
	}
	wanted := placeholder.FindAllStringSubmatch(lock, -1)
	if len(wanted) > 0 && len(patterns) == 0 {
		return Routes{}, fmt.Errorf("--lock has %s: say where the path has it, as in --path '/items/%[1]s'", wanted[0][0])
	}
	if strings.Contains(lock, "...}") {
		return Routes{}, errors.New("--lock takes {name} without the dots, which belong in --path")
	}
	routes := Routes{lock: lock}
	for _, pattern := range patterns {
		parts, err := parsePattern(pattern)
		if err != nil {
			return Routes{}, fmt.Errorf("--path %q: %w", pattern, err)
		}
		for _, want := range wanted {
			if !hasWildcard(parts, want[1]) {
				return Routes{}, fmt.Errorf("--path %q lacks the %s of --lock", pattern, want[0])
			}
		}
		routes.patterns = append(routes.patterns, parts)
	}
	return routes, nil
}

func parsePattern(pattern string) ([]patternSegment, error) {
	segments, err := splitPath(strings.TrimSpace(pattern))
	if err != nil {
		return nil, err
	}
	var parts []patternSegment
	for i, segment := range segments {
		switch match := wildcard.FindStringSubmatch(segment); {
		case match == nil && strings.ContainsAny(segment, "{}"):
			return nil, errors.New("a wildcard is a whole segment, as in /stock/{item} or /files/{name...}")
		case match == nil:
			parts = append(parts, patternSegment{text: segment})
		case hasWildcard(parts, match[1]):
			return nil, fmt.Errorf("it has {%s} twice", match[1])
		case match[2] != "" && i < len(segments)-1:
			return nil, fmt.Errorf("%s must come last", segment)
		default:
			parts = append(parts, patternSegment{text: match[1], wildcard: true, rest: match[2] != ""})
		}
	}
	return parts, nil
}

func hasWildcard(parts []patternSegment, name string) bool {
	return slices.ContainsFunc(parts, func(p patternSegment) bool { return p.wildcard && p.text == name })
}

// splitPath returns the decoded segments of a path, ignoring a final slash.
//
// It refuses whatever servers read in different ways. To many of them
// /stock/1/../2 and /stock/2;x are item 2, and a request fenced as another
// item would slip past item 2's fence.
func splitPath(escaped string) ([]string, error) {
	if !strings.HasPrefix(escaped, "/") {
		return nil, errors.New("a path starts with /")
	}
	segments := strings.Split(strings.TrimSuffix(escaped, "/"), "/")[1:]
	for i, segment := range segments {
		text, err := url.PathUnescape(segment)
		if err != nil {
			return nil, err
		}
		if text == "" || text == "." || text == ".." || strings.ContainsAny(text, `/\;`) {
			return nil, fmt.Errorf(`the segment %.40q is ambiguous: a fenced path has no empty, . or .. segment, and no \, ; or %%2F`, segment)
		}
		segments[i] = text
	}
	return segments, nil
}

// lockFor returns the name of the lock that guards a request's URL.
func (r Routes) lockFor(u *url.URL) (string, error) {
	if len(r.patterns) == 0 {
		return r.lock, nil
	}
	segments, err := splitPath(u.EscapedPath())
	if err != nil {
		return "", err
	}
	for _, parts := range r.patterns {
		if values, ok := match(parts, segments); ok {
			return placeholder.ReplaceAllStringFunc(r.lock, func(name string) string { return values[strings.Trim(name, "{}")] }), nil
		}
	}
	return "", errNoRoute
}

// match returns the text of each wildcard, by name.
func match(parts []patternSegment, segments []string) (map[string]string, bool) {
	if len(segments) < len(parts) {
		return nil, false
	}
	values := map[string]string{}
	for i, p := range parts {
		switch {
		case p.rest:
			values[p.text] = strings.Join(segments[i:], "/")
		case p.wildcard:
			values[p.text] = segments[i]
		case p.text != segments[i]:
			return nil, false
		}
	}
	return values, true
}
