package test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// refusalOf sends "METHOD PATH BODY" once, and returns the status and the error.
func refusalOf(t *testing.T, c *testcluster.Caller, request string) (int, *api.Error) {
	t.Helper()
	method, rest, _ := strings.Cut(request, " ")
	path, body, _ := strings.Cut(rest, " ")
	status, data, err := c.Raw(t.Context(), method, path, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	var reply api.ErrorReply
	if json.Unmarshal(data, &reply) != nil || reply.Error == nil || reply.Error.Message == "" {
		t.Fatalf("%.100s: got %d %.200s, want an error", request, status, data)
	}
	return status, reply.Error
}

func acquireWith(fields string) string { return `POST /v1/acquire {"lock":"a",` + fields + `}` }

func renewWith(fields string) string {
	return `POST /v1/renew {"id":"0123456789abcdef",` + fields + `}`
}

func acquireNamed(name string) string { return `POST /v1/acquire {"lock":"` + name + `"}` }

// wantInvalid takes, for each field, requests whose refusal must name it.
func wantInvalid(t *testing.T, n *testcluster.Node, cases map[string][]string) {
	t.Helper()
	for field, requests := range cases {
		for _, request := range requests {
			if status, err := refusalOf(t, n.Caller, request); status != http.StatusBadRequest || err.Code != api.CodeInvalid ||
				!strings.Contains(err.Message, field) || (err.Field != field && field != "body") {
				t.Errorf("%.100s: got %d %+v, want 400 naming %s", request, status, err, field)
			}
		}
	}
}

func TestInput(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{Nodes: 1})
	n := c.Nodes[0]
	before, err := n.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Run("ZeroAndHuge", func(t *testing.T) { zeroAndHuge(t, n) })
	t.Run("BrokenRules", func(t *testing.T) { brokenRules(t, n) })
	t.Run("OtherRefusals", func(t *testing.T) { otherRefusals(t, n) })
	if after, err := n.Status(t.Context()); err != nil || after.AppliedIndex != before.AppliedIndex {
		t.Errorf("bad input took the log from entry %d to %d (%v)", before.AppliedIndex, after.AppliedIndex, err)
	}
	together(t, c.Nodes, map[string]func(user){"HoweverItWasSaved": howeverItWasSaved, "AtEveryLimit": atEveryLimit})
}

func zeroAndHuge(t *testing.T, n *testcluster.Node) {
	cases := map[string][]string{
		"ttl":  {acquireWith(`"ttl":30000`), `POST /v1/sessions {"ttl":30000}`},
		"body": {"POST /v1/acquire ", "POST /v1/acquire null", "POST /v1/acquire []", "POST /v1/release "},
	}
	for _, value := range []string{"0", "-1", "1e30", "1.5", `"30s"`, `"30000"`, "null", "true", "604800001", "9223372036854775807", "18446744073709581616"} {
		for _, field := range []string{"ttl_ms", "max_hold_ms", "limit", "wait_ms", "min_hold_ms"} {
			if value != "0" || (field != "wait_ms" && field != "min_hold_ms") {
				cases[field] = append(cases[field], acquireWith(fmt.Sprintf(`%q:%s`, field, value)))
			}
		}
		cases["ttl_ms"] = append(cases["ttl_ms"], `POST /v1/sessions {"ttl_ms":`+value+`}`)
	}
	for _, value := range []string{"0", "-1", "1e30", "1.5", `"2"`, "null", "604800001", "4294967297"} {
		cases["ttl_ms"] = append(cases["ttl_ms"], renewWith(`"ttl_ms":`+value))
		cases["permits"] = append(cases["permits"], acquireWith(`"mode":"shared","limit":3,"permits":`+value))
	}
	wantInvalid(t, n, cases)
}

func brokenRules(t *testing.T, n *testcluster.Node) {
	const session = `"session":"0123456789abcdef"`
	over := func(limit int) string { return strings.Repeat("x", limit+1) }
	wantInvalid(t, n, map[string][]string{
		"lock": {
			"POST /v1/acquire {}", acquireNamed(""), acquireNamed(" a"), acquireNamed("a "), acquireNamed(`a\u00a0`), acquireNamed(`a\r`),
			acquireNamed(`a\u0000b`), acquireNamed(`\ufeffa`), acquireNamed(`\ud800`), acquireNamed("caf\xe9"), acquireNamed(over(api.MaxNameBytes)),
			acquireWith(`"lock":"b"`), `POST /v1/acquire {"lock":42}`, "GET /v1/validate?token=1", "GET /v1/validate?lock=%ff&token=1",
		},
		"locks": {
			acquireWith(`"locks":["b"]`), `POST /v1/acquire {"locks":[]}`, `POST /v1/acquire {"locks":["a","a"]}`,
			`POST /v1/acquire {"locks":"a"}`, `POST /v1/acquire {"locks":["a",""]}`, `POST /v1/acquire {"locks":` + names(65, 3) + `}`,
		},
		"permits":     {acquireWith(`"permits":2`), acquireWith(`"mode":"shared","permits":1`), acquireWith(`"mode":"shared","limit":2,"permits":3`)},
		"seq":         {renewWith(`"seq":1`), renewWith(`"value":"v","seq":0`), renewWith(`"value":"v","seq":-1`), renewWith(`"value":"v","seq":9007199254740992`)},
		"Lock":        {`POST /v1/acquire {"Lock":"a"}`},
		"id":          {acquireWith(`"id":"short"`), acquireWith(`"id":""`), acquireWith(`"id":"0123456789abcdef!"`), acquireWith(`"id":"` + over(64) + `"`), "POST /v1/release {}", "POST /v1/sessions/short/renew", "GET /v1/claims/short", `POST /v1/renew {"ttl_ms":1000}`},
		"session":     {acquireWith(`"session":""`), acquireWith(`"session":null`)},
		"ttl_ms":      {acquireWith(`"ttl_ms":499`), acquireWith(session + `,"ttl_ms":1000`)},
		"mode":        {acquireWith(`"mode":"read"`), acquireWith(`"mode":""`)},
		"limit":       {acquireWith(`"limit":2`), acquireWith(`"mode":"shared","limit":0`), acquireWith(`"mode":"shared","limit":4294967297`), "GET /v1/locks?limit=0", "GET /v1/events?limit=1001"},
		"owner":       {acquireWith(`"owner":"o"`), acquireWith(session + `,"owner":""`)},
		"priority":    {acquireWith(`"priority":4294967296`), acquireWith(`"priority":"high"`)},
		"min_hold_ms": {acquireWith(`"mode":"shared","min_hold_ms":1`), acquireWith(session + `,"owner":"o","min_hold_ms":1`)},
		"max_hold_ms": {acquireWith(session + `,"max_hold_ms":1000`)},
		"label":       {acquireWith(`"label":"` + over(api.MaxLabelBytes) + `"`)},
		"value":       {acquireWith(`"value":"` + over(api.MaxValueBytes) + `"`), acquireWith(`"value":{"host":"a"}`), renewWith(`"value":"` + over(api.MaxValueBytes) + `"`), renewWith(`"value":null`)},
		"token":       {"GET /v1/validate?lock=a", "GET /v1/validate?lock=a&token=-1", "GET /v1/validate?lock=a&token=x", "GET /v1/validate?lock=a&token=9007199254740992", `POST /v1/revoke {"lock":"a"}`},
		"name":        {"GET /v1/lock", "GET /v1/lock?name=a&name=b"},
		"wait_ms":     {"GET /v1/lock?name=a&wait_ms=100"},
		"after":       {"GET /v1/events?after=yesterday"},
		"body":        {"POST /v1/acquire lock=a", `POST /v1/acquire {"lock":"a"`, `POST /v1/acquire {"lock":"a"}{"lock":"b"}`, `POST /v1/acquire {lock:a}`},
	})
}

// names returns a JSON list of distinct names of one size.
func names(count, size int) string {
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprintf(`"%0*d"`, size, i)
	}
	return "[" + strings.Join(list, ",") + "]"
}

func otherRefusals(t *testing.T, n *testcluster.Node) {
	for request, want := range map[string]string{
		"GET /v1/acquire": "405 method_not_allowed",
		"POST /v1/lock":   "405 method_not_allowed",
		"GET /v2/lock":    "404 not_found",
		acquireNamed("a") + strings.Repeat(" ", api.MaxBodyBytes): "413 too_large",
	} {
		if status, err := refusalOf(t, n.Caller, request); fmt.Sprint(status, " ", err.Code) != want {
			t.Errorf("%.40s: got %d %v, want %s", request, status, err, want)
		}
	}
}

func howeverItWasSaved(u user) {
	const body = "{\r\n\t\"lock\": \"订单:42\",\r\n\t\"ttl_ms\": 6e5\r\n}\r\n"
	powerShell, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+body)))
	u.ok(err)
	for form, data := range map[string][]byte{"CRLF": []byte(body), "UTF-8 with a BOM": []byte("\ufeff" + body), "UTF-16": powerShell} {
		status, reply, err := u.nodes[0].Raw(u.t.Context(), http.MethodPost, "/v1/acquire", data)
		var grant api.Grant
		if err != nil || status != http.StatusOK || json.Unmarshal(reply, &grant) != nil || grant.Locks[0] != "订单:42" || grant.LeaseMs < long-1 {
			u.t.Fatalf("%s: got %d %s, %v", form, status, reply, err)
		}
		u.release(grant)
	}
}

func atEveryLimit(u user) {
	week := api.MaxDuration.Milliseconds()
	request := terms{
		ID: strings.Repeat("i", 64), TTLMs: &week, WaitMs: week, MinHoldMs: week, MaxHoldMs: &week,
		Label: strings.Repeat("l", api.MaxLabelBytes), Value: strings.Repeat("v", api.MaxValueBytes),
	}
	u.ok(json.Unmarshal([]byte(names(api.MaxLocksPerClaim, api.MaxNameBytes)), &request.Locks))
	_, err := u.send(request)
	u.ok(err)
	u.prefix = ""
	if holders := u.view(request.Locks[63]).Holders; len(holders) != 1 || holders[0].Value != request.Value || holders[0].Label != request.Label {
		u.t.Fatalf("the last lock has the holders %+v", holders)
	}
}

// TestBusyOrBroken meets four troubles that a caller must handle differently.
func TestBusyOrBroken(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "keys.json")
	key, err := keys.Add(file, keys.Key{Name: "test", Role: keys.Admin})
	if err != nil {
		t.Fatal(err)
	}
	c := testcluster.New(t, testcluster.Config{KeysFile: file, Key: key})
	n := c.Nodes[0]
	meet := func(caller *testcluster.Caller, request, want string) {
		testcluster.Eventually(t, want, func(context.Context) error {
			status, refusal := refusalOf(t, caller, request)
			if got := fmt.Sprint(status, " ", refusal.Code); got != want && indefinite(refusal) {
				return refusal
			} else if got != want {
				t.Fatalf("%s: got %d %v, want %s", request, status, refusal, want)
			}
			return nil
		})
	}
	n.Start()
	n.WaitLog("listening")
	meet(n.Caller, acquireNamed("a"), "503 unavailable")

	for _, other := range c.Nodes[1:] {
		other.Start()
	}
	u := newUser(t, c.Nodes...)
	u.prefix = ""
	holder := u.hold("a", "A", terms{})
	meet(n.Caller, acquireNamed("a"), "409 busy")
	meet(n.WithKey("wrong"), acquireNamed("a"), "401 unauthenticated")
	u.revoke("a", holder.Token)
	meet(n.Caller, `POST /v1/renew {"id":"`+holder.ID+`"}`, "410 ended")
}
