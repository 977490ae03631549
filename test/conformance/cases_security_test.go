package conformance

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// save replaces a file at once, as a rotation of secrets does.
func (s *scene) save(path, text string) string {
	must.Do(s, os.WriteFile(path+".new", []byte(text), 0o600))
	must.Do(s, os.Rename(path+".new", path))
	return path
}

func (s *scene) TLSAndKeys() {
	dir := s.TempDir()
	keysFile := filepath.Join(dir, "keys.json")
	addKey := func(name, role string) string {
		return strings.TrimSpace(string(must.Get(exec.Command(testcluster.Binary(s), "keys", "add", name, "--role", role, "--keys-file", keysFile).Output())))
	}
	admin, locker, reader := addKey("admin", "admin"), addKey("locker", "lock"), addKey("reader", "read")
	config := steadyCluster()
	config.TLS, config.KeysFile, config.Key = true, keysFile, admin
	s.ownCluster(config)
	trusted := string(must.Get(os.ReadFile(s.cluster.CAFile)))
	untrusted := string(must.Get(os.ReadFile(testcluster.New(s, testcluster.Config{Nodes: 1, TLS: true}).CAFile)))

	const wrongKey = "picket_wrong-key-0123456789"
	for _, key := range []string{"", wrongKey, reader} {
		got := s.connect(request{CAFile: s.cluster.CAFile, Key: key}).try(request{}, s.a).result()
		if wantError(s.T, "a key that may not lock", got, "denied"); key != "" && strings.Contains(got.Message+s.driver.log(), key) {
			s.Error("a key is in a message or in the log")
		}
	}
	s.connect(request{CAFile: s.cluster.CAFile, Key: locker}).lock(request{}, s.a).unlock()

	caFile, keyFile := s.save(filepath.Join(dir, "ca.pem"), untrusted), s.save(filepath.Join(dir, "key"), wrongKey)
	c := s.connect(request{CAFile: caFile, KeyFile: keyFile, TTLMs: shortTTL.Milliseconds(), TimeoutMs: longTTL.Milliseconds()})
	c.try(request{}, s.a).fails("unavailable", "certific")
	s.save(caFile, trusted)
	s.until("the client to read its trust file again", func() bool { return c.try(request{}, s.a).result().Error == "denied" })
	s.save(keyFile, "\uFEFF"+locker+"\r\n")
	h := c.try(request{}, s.a).granted()

	must.Do(s, os.Remove(keyFile))
	s.save(caFile, "no certificate")
	s.outlastShortTTL()
	s.wantHolder(s.a, h)
}

// The endpoint's name is in no DNS: only the proxy knows where it leads.
func (s *scene) HTTPSProxy() {
	s.ownCluster(testcluster.Config{Nodes: 1, TLS: true, Flags: []string{"--allowed-hosts", testcluster.ProxiedHost}})
	const endpoint = testcluster.ProxiedHost + ":7400"
	node := s.cluster.Nodes[0].Listen
	tunnel := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != endpoint {
			http.Error(w, "no such host", http.StatusBadGateway)
			return
		}
		far, err := net.Dial("tcp", node)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		// Each copy ends when either side hangs up.
		_, _ = io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n")
		go func() {
			_, _ = io.Copy(far, buffered)
			far.Close()
		}()
		_, _ = io.Copy(near, far)
	}))
	s.Cleanup(tunnel.Close)
	s.driver = startDriver(s.T, s.command, "HTTPS_PROXY="+tunnel.URL, "https_proxy="+tunnel.URL)
	c := s.connect(request{Endpoints: []string{"https://" + endpoint}, CAFile: s.cluster.CAFile})
	s.wantHolder(s.a, c.lock(request{}, s.a))
}
