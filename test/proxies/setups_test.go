//go:build linux

package proxies

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// setup is one way to configure a proxy.
type setup struct {
	name           string
	scheme, prefix string
	// shipped setups come from deploy/, and expect nodes that use TLS.
	shipped bool
	command func(t *testing.T, s site) *exec.Cmd
}

// site holds what a configuration needs to know about the test.
type site struct {
	dir    string // has tls.crt, tls.key and ca.crt
	listen string
	nodes  []string
	// shortIdle replaces the default idle timeout, which is too long for a quick test.
	shortIdle bool
}

var setups = []setup{
	{"nginx-shipped", "https", "", true, shippedNginx()},
	{"nginx-shipped-prefix", "https", "/picket", true, shippedNginx("    location / {", "    location /picket/ {")},
	{"nginx-http", "http", "", false, plainNginx("", "/")},
	{"nginx-https", "https", "", false, plainNginx("ssl", "/")},
	{"nginx-http2", "https", "", false, plainNginx("ssl http2", "/")},
	{"nginx-prefix", "http", "/picket", false, plainNginx("", "/picket/")},
	{"haproxy-shipped", "https", "", true, shippedHAProxy()},
	{"haproxy-shipped-prefix", "https", "/picket", true, shippedHAProxy("# For a path prefix, add: ", "")},
	{"haproxy-http", "http", "", false, plainHAProxy("http", "")},
	{"haproxy-http2", "https", "", false, plainHAProxy("http", "ssl crt tls.crt alpn h2,http/1.1")},
	{"haproxy-tcp", "http", "", false, plainHAProxy("tcp", "")},
}

// adapt returns a shipped file with the test's addresses and folder, and with each
// further pair of old and new text replaced.
func (s site) adapt(t *testing.T, file string, pairs ...string) string {
	t.Helper()
	text := string(must.Get(os.ReadFile(filepath.Join(testcluster.Root(t), "deploy", file))))
	for i, node := range s.nodes {
		pairs = append(pairs, fmt.Sprintf("n%d.example.com:7400", i+1), node)
	}
	pairs = append(pairs, "picket.example.com", "localhost")
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			t.Fatalf("deploy/%s lacks %q", file, pairs[i])
		}
		text = strings.ReplaceAll(text, pairs[i], pairs[i+1])
	}
	if outside := regexp.MustCompile(`(?m)^[^#\n]*(example\.com|/etc/|/dev/).*`).FindString(text); outside != "" {
		t.Fatalf("deploy/%s still refers to something outside the test: %s", file, outside)
	}
	return text
}

func shippedNginx(edits ...string) func(*testing.T, site) *exec.Cmd {
	return func(t *testing.T, s site) *exec.Cmd {
		return s.nginx(t, s.adapt(t, "nginx/picket.conf", append([]string{"listen 443", "listen " + s.listen, "/etc/nginx/picket", s.dir}, edits...)...))
	}
}

// plainNginx is a bare proxy_pass: HTTP/1.0 to the nodes, buffered, with no health checks.
func plainNginx(listenOptions, location string) func(*testing.T, site) *exec.Cmd {
	return func(t *testing.T, s site) *exec.Cmd {
		timeout := ""
		if s.shortIdle {
			// Longer than a node's keep-alive interval: after a timeout, nginx skips the node for 10 s.
			timeout = "proxy_read_timeout 4s;"
		}
		return s.nginx(t, fmt.Sprintf(`upstream picket { server %s; }
			server {
				listen %s %s;
				ssl_certificate tls.crt; ssl_certificate_key tls.key;
				location %s { proxy_pass http://picket/; %s }
			}`, strings.Join(s.nodes, "; server "), s.listen, listenOptions, location, timeout))
	}
}

// nginx wraps a configuration in the settings of Debian's nginx.conf. It runs as one
// process, so that killing it leaves no worker behind.
func (s site) nginx(t *testing.T, config string) *exec.Cmd {
	file := s.write(t, "nginx.conf", `daemon off; master_process off; pid nginx.pid; error_log stderr;
		events { worker_connections 768; }
		http {
			sendfile on; tcp_nopush on; gzip on; access_log off;
			client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
			`+config+"\n}")
	return exec.Command(testcluster.Require(t, "nginx", "apt-get install nginx"), "-e", "stderr", "-p", s.dir, "-c", file)
}

func shippedHAProxy(edits ...string) func(*testing.T, site) *exec.Cmd {
	return func(t *testing.T, s site) *exec.Cmd {
		return s.haproxy(t, s.adapt(t, "haproxy/haproxy.cfg", append([]string{
			"bind :443", "bind " + s.listen, "/etc/haproxy/picket", s.dir, "/dev/log", "stderr",
			"    user haproxy\n    group haproxy\n", "    maxconn 1000\n    nbthread 1\n",
		}, edits...)...))
	}
}

// plainHAProxy has the timeouts of Debian's haproxy.cfg, and no health checks.
func plainHAProxy(mode, bindOptions string) func(*testing.T, site) *exec.Cmd {
	return func(t *testing.T, s site) *exec.Cmd {
		idle := 50_000
		if s.shortIdle {
			idle = 800 // shorter than a node's keep-alive interval, so HAProxy cuts every wait
		}
		config := fmt.Sprintf(`global
			maxconn 1000
			nbthread 1
			ssl-load-extra-del-ext
		defaults
			mode %s
			timeout connect 5000
			timeout client 50000
			timeout server %d
		listen picket
			bind %s %s
`, mode, idle, s.listen, bindOptions)
		for i, node := range s.nodes {
			config += fmt.Sprintf("server n%d %s\n", i+1, node)
		}
		return s.haproxy(t, config)
	}
}

func (s site) haproxy(t *testing.T, config string) *exec.Cmd {
	return exec.Command(testcluster.Require(t, "haproxy", "apt-get install haproxy"), "-db", "-C", s.dir, "-f", s.write(t, "haproxy.cfg", config))
}

func (s site) write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(s.dir, name)
	must.Do(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
