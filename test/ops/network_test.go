package ops

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func statusOf(node *testcluster.Caller, request *http.Request) int {
	response := must(node.HTTP.Do(request))
	response.Body.Close()
	return response.StatusCode
}

func (g *guarded) testPeerEndpoint(t *testing.T) {
	for _, key := range []string{"none", "admin"} {
		node := g.as(key)
		request := must(node.Request(t.Context(), http.MethodGet, "/raft/stream", nil))
		request.Header.Set("Connection", "Upgrade")
		request.Header.Set("Upgrade", "picket-raft/1")
		request.Header.Set("Picket-From", "n1")
		if status := statusOf(node, request); status != http.StatusForbidden {
			t.Errorf("with key %s: got %d", key, status)
		}
	}
}

func TestPeerNeedsTheSecretAndATrustedCertificate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	keysFile := filepath.Join(dir, "keys.json")
	admin := must(keys.Add(keysFile, keys.Key{Name: "admin", Role: keys.Admin}))
	c := testcluster.Start(t, testcluster.Config{Nodes: 1, TLS: true, KeysFile: keysFile, Key: admin})
	strangers := testcluster.New(t, testcluster.Config{Nodes: 1, TLS: true}).Nodes[0].Flags
	op := operator{shell{t: t, env: []string{"PICKET_ENDPOINTS=" + c.Nodes[0].URL, "PICKET_CA_FILE=" + c.CAFile, "PICKET_API_KEY=" + admin}}}

	n2 := c.Add()
	n2.WaitReady()
	op.remove("n2")
	good := n2.Flags
	secretAt := slices.Index(good, "--cluster-secret-file") + 1
	secret := readFile(good[secretAt])
	// A second --cluster-secret-file would add a secret to the right one.
	withSecret := func(name, text string) []string {
		return slices.Replace(slices.Clone(good), secretAt, secretAt+1, writeFile(t, filepath.Join(dir, name), text))
	}
	for want, flags := range map[string][]string{
		"--cluster-secret-file": withSecret("api-key", admin),
		"unknown authority":     slices.Concat(good, strangers, []string{"--ca-file", c.CAFile}),
	} {
		n2.Wipe()
		n2.Flags = flags
		n2.Start()
		op.until(1, want, "member", "add", "n2", n2.Address)
		waitVoters(t, c.Nodes[0].Caller, 1)
	}

	// The right secret is right however an editor saved it.
	n2.Wipe()
	n2.Flags = withSecret("saved", "\uFEFF"+secret+" \r\n")
	n2.Start()
	waitVoters(t, c.Nodes[0].Caller, 2)
}

func TestListeningBeyondLoopbackNeedsKeysAndASecret(t *testing.T) {
	t.Parallel()
	secret := writeFile(t, filepath.Join(t.TempDir(), "secret"), testcluster.NewID())
	for _, c := range []struct {
		host  string
		flags []string
	}{
		{"0.0.0.0", nil},
		{"", []string{"--cluster-secret-file", secret}},
		{"0.0.0.0", []string{"--keys-file", checkout + "/internal/keys/testdata/format-1.json"}},
	} {
		n := testcluster.New(t, testcluster.Config{Nodes: 1, Flags: c.flags}).Nodes[0]
		n.Listen = strings.Replace(n.Listen, "127.0.0.1", c.host, 1)
		wantRefusal(t, n, "--keys-file", "--cluster-secret-file", "--insecure")
	}
}

// wantBrowserShutOut sends a keyless node the headers that a browser would.
// Every request goes to the node's own address, whatever its Host says.
func wantBrowserShutOut(t *testing.T, node *testcluster.Caller) {
	t.Helper()
	own := strings.TrimPrefix(node.URL, "http://")
	for _, c := range []struct {
		what, method, path, host, origin, site string
		want                                   int
	}{
		{"another site's form", http.MethodPost, "/v1/acquire", own, "https://other.example", "cross-site", 403},
		{"another local port", http.MethodPost, "/v1/acquire", own, "http://127.0.0.1:1", "same-site", 403},
		{"an old browser", http.MethodPost, "/v1/acquire", own, "https://other.example", "", 403},
		{"a name pointed at the node", http.MethodPost, "/v1/acquire", "other.example", "http://other.example", "", 403},
		{"a read by that name", http.MethodGet, "/v1/locks", "other.example", "", "", 403},
		{"a read by localhost", http.MethodGet, "/v1/locks", "localhost", "", "same-origin", 200},
		{"the dashboard", http.MethodPost, "/v1/acquire", own, node.URL, "same-origin", 200}, // so none above took the lock
	} {
		var body []byte
		if c.method == http.MethodPost {
			body = []byte(`{"lock":"browser"}`)
		}
		request := must(node.Request(t.Context(), c.method, c.path, body))
		request.Host = c.host
		for name, value := range map[string]string{"User-Agent": "Mozilla/5.0", "Origin": c.origin, "Sec-Fetch-Site": c.site} {
			if value != "" {
				request.Header.Set(name, value)
			}
		}
		if status := statusOf(node, request); status != c.want {
			t.Errorf("%s: got %d, want %d", c.what, status, c.want)
		}
	}
}

func TestWebPageCannotDriveAKeylessNode(t *testing.T) {
	t.Parallel()
	wantBrowserShutOut(t, testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0].Caller)
}
