package ops

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// Whatever the key shop may not see has this word in it.
const hidden = "vault"

func wantNothingHidden(t *testing.T, what, text string, shown ...string) {
	t.Helper()
	if wantText(t, text, shown...); strings.Contains(text, hidden) {
		t.Errorf("%s shows what is outside the key's prefixes:\n%s", what, text)
	}
}

func (g *guarded) testPrefixesBindCalls(t *testing.T) {
	node := g.as("shop-admin")
	for _, call := range []string{
		`POST /v1/acquire {"lock":"vault/1"}`, `POST /v1/acquire {"lock":"shop"}`, `POST /v1/acquire {"locks":["shop/half","vault/1"]}`,
		"GET /v1/lock?name=vault/1", "GET /v1/validate?lock=vault/1&token=1", `POST /v1/revoke {"lock":"vault/1","token":1}`,
	} {
		if status, reply := send(t, node, call); status != http.StatusForbidden {
			t.Errorf("%s: got %d %s", call, status, reply)
		}
	}

	_, reply := send(t, node, `POST /v1/batch {"calls":[{"acquire":{"lock":"shop/half"}},{"acquire":{"locks":["shop/2","vault/1"]}},`+
		`{"lock":{"name":"vault/1"}},{"validate":{"lock":"vault/1","token":1}},{"revoke":{"lock":"vault/1","token":1}},{"sessions":{}}]}`)
	got := map[int]api.Code{}
	for line := range strings.Lines(reply) {
		var answer api.Answer
		check(t, json.Unmarshal([]byte(line), &answer))
		if got[answer.Index] = "ok"; answer.Error != nil {
			got[answer.Index] = answer.Error.Code
		}
	}
	const no = api.CodeForbidden
	if diff := cmp.Diff(map[int]api.Code{0: "ok", 1: no, 2: no, 3: no, 4: no, 5: no}, got); diff != "" {
		t.Errorf("a batch (-want +got):\n%s", diff)
	}

	// The header that followers send gives no rights.
	leader := g.Leader().WithKey(g.secrets["shop"])
	request := must(leader.Request(t.Context(), http.MethodPost, "/v1/acquire", []byte(`{"lock":"vault/1"}`)))
	request.Header.Set("Picket-From", "n2")
	if status := statusOf(leader, request); status != http.StatusForbidden {
		t.Errorf("a call marked as forwarded: got %d", status)
	}
}

func (g *guarded) testPrefixesBindViews(t *testing.T) {
	bank, shop := g.as("bank"), g.as("shop")
	acquire(t, bank, longClaim("vault/alone"))
	acquire(t, bank, api.AcquireRequest{Locks: []string{"shop/both", "vault/both"}, TTLMs: new(hour), ID: testcluster.NewID()})
	acquire(t, shop, longClaim("a,b/last"))
	for _, call := range []string{"GET /v1/locks", "GET /v1/events", `POST /v1/batch {"calls":[{"locks":{}},{"events":{}}]}`} {
		_, reply := send(t, shop, call)
		wantNothingHidden(t, call, reply, "shop/both", "a,b/last")
		_, reply = send(t, bank, call)
		wantText(t, reply, "vault/alone", "vault/both")
	}
	for _, call := range []string{"GET /v1/locks?prefix=v", "GET /v1/events?prefix=v", "GET /v1/locks?limit=1&after=shop/zzz", "GET /v1/lock?name=shop/both"} {
		status, reply := send(t, shop, call)
		if wantNothingHidden(t, call, reply); status != http.StatusOK {
			t.Errorf("%s: got %d %s", call, status, reply)
		}
	}
	wantNothingHidden(t, "the stream", readUntil(t, openEvents(t, shop, "?after=0"), "a,b/last"), "shop/both")
}

func (g *guarded) testPrefixesBindErrors(t *testing.T) {
	ctx, bank, shop := t.Context(), g.as("bank"), g.as("shop")
	owned := func(node *testcluster.Caller, owner, lock string) api.AcquireRequest {
		session := must(node.OpenSession(ctx, api.SessionRequest{TTLMs: new(hour), Label: owner})).ID
		request := api.AcquireRequest{Lock: lock, Session: session, Owner: owner, WaitMs: hour}
		must(node.Acquire(ctx, request))
		return request
	}
	queue := func(request api.AcquireRequest, locks ...string) {
		request.Lock, request.Locks = "", locks
		go bank.Acquire(ctx, request) //nolint:errcheck // it waits until the test ends
		waitQueue(t, bank, locks[0], 1)
	}
	// The till will wait for the vault's guard, who waits for the teller, who
	// waits for the till.
	till, guard, teller := owned(shop, "till", "shop/till"), owned(bank, "vault guard", "shop/door"), owned(bank, "teller", "vault/cash")
	queue(guard, "vault/cash")
	queue(teller, "shop/till")
	till.Lock = "shop/door"
	_, reply := send(t, shop, "POST /v1/acquire "+string(must(json.Marshal(till))))
	wantNothingHidden(t, "deadlock", reply, `"deadlock"`, "shop/door", "shop/till", "may not see")

	// shop/free is busy only because a claim ahead waits for a hidden lock too.
	acquire(t, bank, longClaim("vault/gold"))
	queue(api.AcquireRequest{WaitMs: hour}, "vault/gold", "shop/free")
	_, reply = send(t, shop, `POST /v1/acquire {"lock":"shop/free"}`)
	wantNothingHidden(t, "busy", reply, `"busy"`, "shop/free")
}
