package openapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const hour = 3_600_000

// TestRealRequestsAndRepliesAreAsDescribed fails, too, if some described route
// is never seen to succeed. One node leads throughout, until the last part.
func TestRealRequestsAndRepliesAreAsDescribed(t *testing.T) {
	t.Parallel()
	keysFile := filepath.Join(t.TempDir(), "keys")
	secrets := map[keys.Role]string{}
	for _, role := range []keys.Role{keys.Read, keys.Admin} {
		secret, err := keys.Add(keysFile, keys.Key{Name: role.String(), Role: role})
		if err != nil {
			t.Fatal(err)
		}
		secrets[role] = secret
	}
	cluster := testcluster.Start(t, testcluster.Config{Nodes: 1, KeysFile: keysFile, Key: secrets[keys.Admin]})
	c, node := newChecker(t), cluster.Nodes[0].Caller

	c.claims(node)
	c.sessions(node)
	c.batch(node)
	c.limits(node)
	c.access(node, secrets[keys.Read])
	c.history(node)
	c.members(cluster)

	for _, route := range operations(c.doc) {
		if !c.succeeded[route] {
			t.Errorf("no request to %s succeeded", route)
		}
	}
}

func (c *checker) claims(node *testcluster.Caller) {
	grant := decode[api.Grant](c.t, c.expect(node, 200,
		`POST /v1/acquire {"locks":["a","订单:42"],"ttl_ms":%d,"min_hold_ms":%[1]d,"max_hold_ms":%[1]d,"label":"l","value":"v"}`, hour))
	c.expect(node, 409, `POST /v1/acquire {"lock":"a"}`)
	c.expect(node, 409, `POST /v1/acquire {"lock":"b","id":%q}`, grant.ID)
	c.expect(node, 200, `POST /v1/acquire {"lock":"pool","mode":"shared","limit":2,"priority":-1,"ttl_ms":%d}`, hour)
	c.expect(node, 200, `POST /v1/renew {"id":%q}`, grant.ID)
	c.expect(node, 200, `POST /v1/acquire {"lock":"weighed","mode":"shared","limit":3,"permits":2,"ttl_ms":%d}`, hour)
	c.expect(node, 200, `GET /v1/lock?name=weighed`)
	c.expect(node, 200, `POST /v1/renew {"id":%q,"ttl_ms":%d,"value":"w"}`, grant.ID, hour)
	c.expect(node, 409, `POST /v1/renew {"id":%q,"value":"x","seq":1}`, grant.ID)
	c.expect(node, 200, `POST /v1/batch {"calls":[{"renew":{"id":%q,"value":"","seq":2}},{"claim":{"id":%[1]q}}]}`, grant.ID)
	c.expect(node, 200, `GET /v1/claims/%s`, grant.ID)
	c.expect(node, 410, `GET /v1/claims/%s`, testcluster.NewID())
	c.expect(node, 200, `GET /v1/validate?lock=a&token=%d`, grant.Token)
	c.expect(node, 409, `GET /v1/validate?lock=a&token=1`)
	c.expect(node, 200, `GET /v1/lock?name=a`)
	c.expect(node, 200, `GET /v1/lock?name=free&after=0&wait_ms=1`)
	c.expect(node, 200, `POST /v1/release {"id":%q}`, grant.ID)
	c.expect(node, 200, `GET /v1/locks?limit=2`)
	c.expect(node, 200, `GET /v1/locks?prefix=none&after=a`)
	c.expect(node, 410, `POST /v1/renew {"id":%q}`, grant.ID)
	c.expect(node, 410, `POST /v1/release {"id":%q}`, testcluster.NewID())
	c.expect(node, 200, `POST /v1/revoke {"lock":"a","token":%d,"reason":"stuck","by":"ops","id":%q}`, grant.Token, testcluster.NewID())
	c.expect(node, 409, `POST /v1/revoke {"lock":"a","token":%d}`, grant.Token)
}

func (c *checker) sessions(node *testcluster.Caller) {
	c.expect(node, 200, `POST /v1/sessions`)
	id, waiter := testcluster.NewID(), testcluster.NewID()
	c.expect(node, 200, `POST /v1/sessions {"id":%q,"ttl_ms":%d,"label":"worker"}`, id, hour)
	c.expect(node, 200, `POST /v1/sessions/%s/renew`, id)
	c.expect(node, 200, `POST /v1/acquire {"lock":"x","session":%q,"owner":"one"}`, id)
	c.expect(node, 200, `POST /v1/acquire {"lock":"y","session":%q,"owner":"two"}`, id)

	waited := make(chan error, 1)
	go func() {
		_, err := node.Acquire(c.t.Context(), api.AcquireRequest{ID: waiter, Lock: "y", Session: id, Owner: "one", WaitMs: hour})
		waited <- err
	}()
	testcluster.Eventually(c.t, "a waiter", func(context.Context) error {
		if view := decode[api.LockView](c.t, c.expect(node, 200, `GET /v1/lock?name=y`)); view.WaiterCount != 1 {
			return fmt.Errorf("the lock is %+v", view)
		}
		return nil
	})
	c.expect(node, 409, `POST /v1/renew {"id":%q}`, waiter)
	c.expect(node, 200, `GET /v1/claims/%s`, waiter)
	c.expect(node, 409, `POST /v1/acquire {"lock":"x","session":%q,"owner":"two","wait_ms":%d}`, id, hour)
	c.expect(node, 200, `POST /v1/sessions/%s/renew`, id)
	c.expect(node, 200, `GET /v1/sessions/%s`, id)
	c.expect(node, 200, `GET /v1/sessions?limit=1`)
	c.expect(node, 200, `DELETE /v1/sessions/%s`, id)
	if err := <-waited; testcluster.Code(err) != api.CodeEnded {
		c.t.Errorf("the waiter of a closed session got %v, want ended", err)
	}
	c.expect(node, 200, `DELETE /v1/sessions/%s`, id)
	c.expect(node, 410, `POST /v1/sessions/%s/renew`, id)
	c.expect(node, 410, `GET /v1/sessions/%s`, id)
	c.expect(node, 410, `POST /v1/acquire {"lock":"x","session":%q}`, id)
}

func (c *checker) batch(node *testcluster.Caller) {
	answers := c.expect(node, 200, `POST /v1/batch {"calls":[{"acquire":{"lock":"batched"}},{"open_session":{}},{"sessions":{}},`+
		`{"lock":{"name":"a"}},{"locks":{}},{"events":{"limit":1}},{"validate":{"lock":"a","token":1}}]}`)
	if lines, refused := bytes.Count(answers, []byte("\n")), bytes.Count(answers, []byte(`"error"`)); lines != 7 || refused != 1 {
		c.t.Errorf("want 7 answers, of which 1 is an error; got\n%s", answers)
	}
}

// limits checks that the description and the server draw each line in one place.
func (c *checker) limits(node *testcluster.Caller) {
	week := api.MaxDuration.Milliseconds()
	text := func(n int64) string { return `"` + strings.Repeat("x", int(n)) + `"` }
	number := func(n int64) string { return fmt.Sprint(n) }
	for i, limit := range []struct {
		request    string // NAME is a new lock, and VALUE the field's value
		value      func(int64) string
		last, step int64
	}{
		{`POST /v1/acquire {"lock":VALUE}`, text, api.MaxNameBytes, 1},
		{`POST /v1/acquire {"lock":NAME,"label":VALUE}`, text, api.MaxLabelBytes, 1},
		{`POST /v1/acquire {"lock":NAME,"value":VALUE}`, text, api.MaxValueBytes, 1},
		{`POST /v1/acquire {"lock":NAME,"id":VALUE}`, text, 16, -1},
		{`POST /v1/acquire {"lock":NAME,"id":VALUE}`, text, 64, 1},
		{`POST /v1/acquire {"lock":NAME,"ttl_ms":VALUE}`, number, api.MinTTL.Milliseconds(), -1},
		{`POST /v1/acquire {"lock":NAME,"ttl_ms":VALUE}`, number, week, 1},
		{`POST /v1/acquire {"lock":NAME,"wait_ms":VALUE}`, number, 0, -1},
		{`POST /v1/acquire {"lock":NAME,"wait_ms":VALUE}`, number, week, 1},
		{`POST /v1/acquire {"lock":NAME,"min_hold_ms":VALUE}`, number, week, 1},
		{`POST /v1/acquire {"lock":NAME,"max_hold_ms":VALUE}`, number, week, 1},
		{`POST /v1/acquire {"lock":NAME,"priority":VALUE}`, number, -1_000_000, -1},
		{`POST /v1/acquire {"lock":NAME,"priority":VALUE}`, number, 1_000_000, 1},
		{`POST /v1/acquire {"lock":NAME,"mode":"shared","limit":VALUE}`, number, 1, -1},
		{`POST /v1/acquire {"lock":NAME,"mode":"shared","limit":VALUE}`, number, 100_000, 1},
		{`POST /v1/acquire {"lock":NAME,"mode":"shared","limit":100000,"permits":VALUE}`, number, 1, -1},
		{`POST /v1/acquire {"lock":NAME,"mode":"shared","limit":100000,"permits":VALUE}`, number, 100_000, 1},
		{`GET /v1/locks?limit=VALUE`, number, 1, -1},
		{`GET /v1/events?limit=VALUE`, number, api.MaxPageSize, 1},
	} {
		line := func(n int64) string {
			return strings.NewReplacer("NAME", fmt.Sprintf(`"limit/%d"`, i), "VALUE", limit.value(n)).Replace(limit.request)
		}
		c.refused(node, line(limit.last+limit.step))
		c.expect(node, 200, "%s", line(limit.last))
	}
	for _, line := range []string{
		`POST /v1/acquire {"lock":"a","ttl":1000}`,
		`POST /v1/acquire {"lock":"a","ttl_ms":null}`,
		`POST /v1/acquire {"lock":"a","mode":""}`,
		`POST /v1/acquire {"lock":"a","owner":""}`,
		`POST /v1/acquire {"locks":["a","a"]}`,
		`POST /v1/acquire`,
		`POST /v1/release {}`,
		`POST /v1/batch {"calls":[]}`,
		`POST /v1/members {"name":"n9"}`,
		`GET /v1/validate?lock=a`,
		`GET /v1/lock`,
		`GET /v1/sessions/short`,
	} {
		c.refused(node, line)
	}
	c.expect(node, 413, `POST /v1/acquire {"lock":"a"%s}`, strings.Repeat(" ", api.MaxBodyBytes))
}

func (c *checker) refused(node *testcluster.Caller, line string) {
	c.t.Helper()
	if got := c.try(node, line); got.status != http.StatusBadRequest || got.objection == nil {
		c.t.Errorf("%.200s: both must refuse it; the server said %d, and the description %v", line, got.status, got.objection)
	}
}

// access checks that the routes which are described as open, and no others, are.
func (c *checker) access(node *testcluster.Caller, readKey string) {
	for path, item := range c.doc.Paths.Map() {
		for method, operation := range item.Operations() {
			line := method + " " + strings.NewReplacer("{id}", testcluster.NewID(), "{name}", "n9").Replace(path)
			open := operation.Security != nil
			if got := c.try(node.WithKey(""), line); got.status != map[bool]int{true: 200, false: 401}[open] {
				c.t.Errorf("%s with no key: got %d; described as open: %t", line, got.status, open)
			}
		}
	}
	c.expect(node.WithKey(readKey), 403, `POST /v1/acquire {"lock":"a"}`)
	c.expect(node.WithKey(readKey), 200, `GET /metrics`)
	if served := c.expect(node, 200, `GET /openapi.json`); !bytes.Equal(served, read(c.t, "../../httpapi/openapi.json")) {
		c.t.Error("the node serves another description than httpapi/openapi.json")
	}
}

func (c *checker) history(node *testcluster.Caller) {
	seen := map[api.EventType]bool{}
	for _, event := range decode[api.EventPage](c.t, c.expect(node, 200, `GET /v1/events?after=0&limit=1000`)).Events {
		seen[event.Type] = true
	}
	if len(seen) != 6 {
		c.t.Errorf("the history has only these types of event: %v", seen)
	}
	c.expect(node, 200, `GET /v1/events?prefix=none`)
	c.expect(node, 200, `GET /v1/top?by=grants&limit=100`)
	c.refused(node, `GET /v1/top?by=name`)
	c.refused(node, `GET /v1/top?limit=101`)
	c.firstMessage(node, `GET /v1/events?after=0`, "Event")
}

func (c *checker) members(cluster *testcluster.Cluster) {
	first := cluster.Nodes[0]
	c.expect(first.Caller, 200, `GET /v1/status`)
	c.expect(first.Caller, 200, `GET /v1/members`)
	c.expect(first.Caller, 404, `DELETE /v1/members/n9`)
	c.expect(first.Caller, 409, `DELETE /v1/members/n1`)

	second := cluster.Add()
	second.WaitReady()
	// A change is refused while the members are still settling.
	for _, line := range []string{
		`POST /v1/leader {"name":"n2"}`,
		`DELETE /v1/members/n1`,
		fmt.Sprintf(`POST /v1/members {"name":"n1","address":%q}`, first.Address),
	} {
		testcluster.Eventually(c.t, line, func(context.Context) error {
			got := c.try(second.Caller, line)
			if got.objection != nil || got.status != http.StatusOK {
				return errors.Join(got.objection, fmt.Errorf("%d %s", got.status, got.body))
			}
			return nil
		})
	}
}

func TestRepliesWithoutAClusterAreAsDescribed(t *testing.T) {
	t.Parallel()
	alone := testcluster.New(t, testcluster.Config{}).Nodes[0]
	alone.Start()
	testcluster.Eventually(t, "the node to listen", func(ctx context.Context) error {
		return alone.Do(ctx, http.MethodGet, "/healthz", nil, nil)
	})
	c := newChecker(t)
	c.expect(alone.Caller, 200, `GET /v1/status`)
	c.expect(alone.Caller, 503, `GET /readyz`)
	c.expect(alone.Caller, 503, `POST /v1/acquire {"lock":"a"}`)
}
