package ops

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/httpapi"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// guarded is a cluster with TLS, and keys that `picket keys` made.
type guarded struct {
	*testcluster.Cluster
	keysFile string
	secrets  map[string]string
}

func (g *guarded) keys(t *testing.T, args ...string) outcome {
	return operator{shell{t: t, env: []string{"PICKET_KEYS_FILE=" + g.keysFile}}}.picket(append([]string{"keys"}, args...)...)
}

func (g *guarded) addKey(t *testing.T, name string, flags ...string) {
	added := g.keys(t, append([]string{"add", name}, flags...)...)
	if g.secrets[name] = added.stdout; added.code != 0 {
		t.Fatalf("picket keys add: %+v", added)
	}
}

// as returns a caller with the named key. It goes through a follower, so that
// the rights under test are those that forwarding carries.
func (g *guarded) as(name string) *testcluster.Caller { return g.Follower().WithKey(g.secrets[name]) }

func TestKeys(t *testing.T) {
	t.Parallel()
	g := &guarded{keysFile: filepath.Join(t.TempDir(), "keys.json"), secrets: map[string]string{"wrong": "picket_wrong"}}
	g.addKey(t, "admin", "--role", "admin")
	g.addKey(t, "reader", "--role", "read")
	g.addKey(t, "shop", "--role", "lock", "--prefix", "shop/", "--prefix", "a,b/")
	g.addKey(t, "shop-admin", "--role", "admin", "--prefix", "shop/")
	g.addKey(t, "bank", "--role", "lock")
	g.Cluster = testcluster.Start(t, testcluster.Config{TLS: true, KeysFile: g.keysFile, Key: g.secrets["admin"]})

	t.Run("commands", g.testCommands)
	t.Run("every route needs one", g.testEveryRoute)
	t.Run("roles", g.testRoles)
	t.Run("claims answer to their own key", g.testOwnership)
	t.Run("prefixes bind calls", g.testPrefixesBindCalls)
	t.Run("prefixes bind views", g.testPrefixesBindViews)
	t.Run("prefixes bind errors", g.testPrefixesBindErrors)
	t.Run("none opens the peers' endpoint", g.testPeerEndpoint)
	t.Run("reload", g.testReload)
	for _, n := range g.Nodes {
		for name, secret := range g.secrets {
			if strings.Contains(n.Log()+fmt.Sprint(filesOf(t, n.DataDir))+readFile(g.keysFile), secret) {
				t.Errorf("the key %s is in %s's log or files", name, n.Name)
			}
		}
	}
}

func (g *guarded) testCommands(t *testing.T) {
	wantText(t, g.keys(t, "list").stdout, "admin       admin  every lock", `shop        lock   "shop/" "a,b/"`)
	wantText(t, g.keys(t, "list", "--json").stdout, `{"name":"shop","role":"lock","prefixes":["shop/","a,b/"]}`)
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"add", "new"}, 64, "role"},
		{[]string{"add", "new", "--role", "root"}, 64, "read, lock or admin"},
		{[]string{"add", "new", "--role", "lock", "--prefix", ""}, 64, "every lock or none"},
		{[]string{"add", "shop", "--role", "admin"}, 1, "already has"},
		{[]string{"remove", "nobody"}, 1, "no key named"},
	} {
		if got := g.keys(t, c.args...); got.code != c.code || got.stdout != "" || !strings.Contains(got.stderr, c.want) {
			t.Errorf("picket keys %q: got %+v, want %d and %q", c.args, got, c.code, c.want)
		}
	}
	with := func(key string) operator {
		return operator{shell{t: t, env: []string{"PICKET_ENDPOINTS=" + g.Nodes[0].Listen, "PICKET_CA_FILE=" + g.CAFile, "PICKET_API_KEY=" + g.secrets[key]}}}
	}
	with("none").until(0, "", "status", "--ready")
	with("none").until(77, "PICKET_API_KEY", "status")
	with("reader").until(0, `"failure_tolerance":1.*"ready":true`, "status", "--json")
	with("reader").until(77, "admin", "member", "remove", "n3")
	operate(t, g.Nodes[0].Listen).until(69, "https://", "status", "--ready")
}

func (g *guarded) testEveryRoute(t *testing.T) {
	for _, key := range []string{"none", "wrong"} {
		node := g.as(key)
		for _, route := range httpapi.Routes() {
			method, path, _ := strings.Cut(route, " ")
			want := api.CodeUnauthenticated
			if path == "/healthz" || path == "/readyz" || path == "/openapi.json" {
				want = ""
			}
			err := node.Do(t.Context(), method, strings.NewReplacer("{", "", "}", "").Replace(path), nil, nil)
			if path != "/readyz" || testcluster.Code(err) != api.CodeUnavailable { // as during an election
				wantCode(t, route+" with key "+key, err, want)
			}
		}
	}
}

// send makes a call that is written as "METHOD /path BODY".
func send(t *testing.T, node *testcluster.Caller, call string) (int, string) {
	t.Helper()
	parts := append(strings.SplitN(call, " ", 3), "")
	status, reply, err := node.Raw(t.Context(), parts[0], parts[1], []byte(parts[2]))
	check(t, err)
	return status, string(reply)
}

func (g *guarded) testRoles(t *testing.T) {
	const id = "an-id-that-nobody-has"
	for allowed, calls := range map[string][]string{
		"reader bank shop-admin admin": {
			"GET /v1/validate?lock=shop/r&token=1", "GET /v1/lock?name=shop/r", "GET /v1/locks", "GET /v1/events",
			"GET /v1/status", "GET /v1/members", "GET /metrics",
		},
		"bank shop-admin admin": {
			`POST /v1/acquire {"lock":"shop/r"}`, `POST /v1/renew {"id":"` + id + `-1"}`, `POST /v1/release {"id":"` + id + `-2"}`, "POST /v1/sessions",
			"GET /v1/sessions/" + id, "POST /v1/sessions/" + id + "/renew", "DELETE /v1/sessions/" + id,
		},
		"shop-admin admin": {`POST /v1/revoke {"lock":"shop/r","token":1}`},
		"admin":            {"GET /v1/sessions", `POST /v1/leader {"name":"n9"}`, "DELETE /v1/members/n9", `POST /v1/members {"name":"n9"}`},
	} {
		for _, key := range []string{"reader", "bank", "shop-admin", "admin"} {
			node := g.as(key)
			for _, call := range calls {
				status, reply := send(t, node, call)
				if want := slices.Contains(strings.Fields(allowed), key); (status != http.StatusForbidden) != want {
					t.Errorf("%s with key %s: got %d %s, want allowed = %t", call, key, status, reply, want)
				}
			}
		}
	}
}

func (g *guarded) testOwnership(t *testing.T) {
	ctx, shop, other := t.Context(), g.as("shop"), g.as("bank")
	request := longClaim("shop/owned")
	held := acquire(t, shop, request)
	session := must(shop.OpenSession(ctx, api.SessionRequest{TTLMs: new(hour)})).ID
	for _, call := range []string{
		`POST /v1/release {"id":"` + held.ID + `"}`, `POST /v1/renew {"id":"` + held.ID + `"}`,
		`POST /v1/acquire {"lock":"shop/owned","id":"` + held.ID + `"}`, `POST /v1/acquire {"lock":"shop/x","session":"` + session + `"}`,
		"GET /v1/sessions/" + session, "POST /v1/sessions/" + session + "/renew", "DELETE /v1/sessions/" + session,
	} {
		if status, reply := send(t, other, call); status != http.StatusForbidden {
			t.Errorf("%s with another key: got %d %s", call, status, reply)
		}
	}
	wantHeld(t, shop, held)
	must(shop.RenewSession(ctx, session))
	check(t, g.as("admin").Release(ctx, held.ID))
}

// openEvents returns the lines of a live stream of events.
func openEvents(t *testing.T, node *testcluster.Caller, query string) *bufio.Scanner {
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	t.Cleanup(cancel)
	request := must(node.Request(ctx, http.MethodGet, "/v1/events"+query, nil))
	request.Header.Set("Accept", "text/event-stream")
	return bufio.NewScanner(must(node.HTTP.Do(request)).Body)
}

// readUntil returns a stream's text, up to the line that has last.
func readUntil(t *testing.T, lines *bufio.Scanner, last string) (text string) {
	t.Helper()
	for !strings.Contains(text, last) {
		if !lines.Scan() {
			t.Fatalf("the stream ended (%v) without %q:\n%s", lines.Err(), last, text)
		}
		text += lines.Text() + "\n"
	}
	return text
}

func (g *guarded) testReload(t *testing.T) {
	stream := openEvents(t, g.as("reader"), "")
	g.addKey(t, "late", "--role", "read")
	if removed := g.keys(t, "remove", "reader"); removed.code != 0 {
		t.Fatal(removed)
	}
	works := func(n *testcluster.Node, key string) bool {
		_, err := n.WithKey(g.secrets[key]).Status(t.Context())
		return testcluster.Code(err) != api.CodeUnauthenticated
	}
	for _, n := range g.Nodes {
		testcluster.Eventually(t, n.Name+" to read the keys again", func(context.Context) error {
			if late, reader := works(n, "late"), works(n, "reader"); !late || reader {
				return fmt.Errorf("the added key works = %t, the removed one = %t", late, reader)
			}
			return nil
		})
	}
	readUntil(t, stream, `"unauthenticated"`)

	writeFile(t, g.keysFile, `{"version": 1, "keys": [`)
	n := g.Nodes[0]
	testcluster.Eventually(t, "the broken file to be logged", func(context.Context) error {
		if !works(n, "late") || works(n, "reader") || works(n, "none") {
			t.Fatal("a broken file changed the keys in use")
		}
		if !strings.Contains(n.Log(), "cannot reload") {
			return errors.New("it is not")
		}
		return nil
	})
}
