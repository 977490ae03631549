package client

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/picketlock/picket/api"
)

const (
	defaultPort    = "7400"
	defaultTTL     = 10 * time.Second
	defaultTimeout = 15 * time.Second
)

// Config describes a cluster, and how to use it. The zero value reaches a
// node on this machine.
type Config struct {
	// Endpoints lead to the nodes of one cluster, directly or through proxies.
	// Each is HOST, HOST:PORT or a URL, which may have a path prefix. List every
	// node: the client learns of others, but only these say which cluster is
	// meant. Empty means 127.0.0.1:7400.
	Endpoints []string
	// TTL is the length of the client's lease: how long its locks outlast a
	// crash, and so about how long an outage they survive. Zero means 10 s.
	TTL time.Duration
	// Label tells people who holds a lock. Empty means the program's name,
	// the host's, and the process id.
	Label string
	// APIKey is sent with each request, if set.
	APIKey string
	// TLS serves https endpoints, and makes https the scheme of those that
	// name none. With nil, https endpoints trust the system's roots.
	TLS *tls.Config
	// Timeout is how long a call keeps trying while the cluster is out of
	// reach, before it fails with ErrUnavailable. Time in a lock's queue does
	// not count. Zero means 15 s, except that calls which wait without a limit
	// (such as Lock and Watch) keep trying until their context ends.
	Timeout time.Duration
	// Cluster pins the cluster's id, which [Client.Status] shows. Empty means
	// the id that most endpoints name.
	Cluster string
	// APIKeyFile holds the API key, in place of APIKey. The client reads it
	// again when it changes.
	APIKeyFile string
	// CAFile holds the authorities to trust, as PEM, in place of TLS.RootCAs.
	// It implies https, as TLS does. The client reads it again when it changes.
	CAFile string
	// OnWarning hears of what fails no call but needs a person: an endpoint of
	// another cluster, a change of cluster, or a file that has turned bad. The
	// calls come one at a time from another goroutine, and must not close the
	// client. Nil means [slog.Warn].
	OnWarning func(error)
}

// normalized checks the configuration, and fills in its defaults.
func (cfg Config) normalized() (Config, error) {
	cfg.TTL = cmp.Or(cfg.TTL, defaultTTL)
	if cfg.TTL < api.MinTTL || cfg.TTL > api.MaxDuration {
		return cfg, invalid("TTL", "must be from %v to 7 days, not %v", api.MinTTL, cfg.TTL)
	}
	if cfg.Timeout < 0 {
		return cfg, invalid("Timeout", "must not be negative")
	}
	cfg.Label = cmp.Or(cfg.Label, defaultLabel())
	if err := (&api.Call{OpenSession: &api.SessionRequest{Label: cfg.Label}}).Check(); err != nil {
		return cfg, refused(err)
	}
	cfg.APIKey = trim(cfg.APIKey)
	if strings.ContainsFunc(cfg.APIKey, unicode.IsControl) {
		return cfg, invalid("APIKey", "must be one line, with no control character")
	}
	if cfg.APIKey != "" && cfg.APIKeyFile != "" {
		return cfg, invalid("APIKeyFile", "cannot go with an API key: give one or the other")
	}
	if cfg.CAFile != "" && cfg.TLS != nil && cfg.TLS.RootCAs != nil {
		return cfg, invalid("CAFile", "cannot go with TLS.RootCAs: give one or the other")
	}
	cfg.Cluster = trim(cfg.Cluster)
	if strings.ContainsFunc(cfg.Cluster, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return cfg, invalid("Cluster", "must be one id, as picket status shows it, not %q", cfg.Cluster)
	}
	var err error
	cfg.Endpoints, err = parseEndpoints(cfg.Endpoints, cfg.TLS != nil || cfg.CAFile != "")
	return cfg, err
}

func parseEndpoints(given []string, secure bool) (endpoints []string, err error) {
	if len(given) == 0 {
		given = []string{"127.0.0.1"}
	}
	for _, text := range given {
		endpoint, err := parseEndpoint(trim(text), secure)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(endpoints, endpoint) {
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints, nil
}

// parseEndpoint returns SCHEME://HOST:PORT, and any path prefix without a final
// slash. A URL with no port keeps its scheme's usual one.
func parseEndpoint(text string, secure bool) (string, error) {
	if strings.Contains(text, "@") {
		return "", invalid("Endpoints", "must hold no user or password: give an API key instead")
	}
	full, bare := text, !strings.Contains(text, "://")
	if bare && secure {
		full = "https://" + text
	} else if bare {
		full = "http://" + text
	}
	u, err := url.Parse(full)
	if err != nil || !isOneAddress(u) {
		return "", invalid("Endpoints", "must each be one HOST:PORT, or an http:// or https:// URL with no query, not %q", text)
	}
	if secure && u.Scheme == "http" {
		return "", invalid("Endpoints", "has %q, which would not use the TLS settings: write https://", text)
	}
	prefix := strings.TrimRight(u.EscapedPath(), "/")
	if bare && u.Port() == "" {
		if prefix != "" {
			return "", invalid("Endpoints", "has %q, with a path but no port: give the port, or begin with http:// or https://", text)
		}
		u.Host = net.JoinHostPort(u.Hostname(), defaultPort)
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host}).String() + prefix, nil
}

func isOneAddress(u *url.URL) bool {
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPort), 10, 16)
	return err == nil && port != 0 &&
		(u.Scheme == "http" || u.Scheme == "https") &&
		u.Hostname() != "" && !strings.ContainsAny(u.Host, ",;") &&
		(u.Host[0] == '[' || strings.Count(u.Host, ":") <= 1) &&
		!strings.ContainsAny(u.Path, ",; ") && u.RawQuery == "" && u.Fragment == ""
}

// trim takes off what a file or a paste leaves around a value.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}

func defaultLabel() string {
	program, _ := os.Executable() // a label with a part missing still helps
	host, _ := os.Hostname()
	label := fmt.Sprintf("%s@%s pid %d", filepath.Base(program), host, os.Getpid())
	return strings.ToValidUTF8(label[max(0, len(label)-api.MaxLabelBytes):], "")
}
