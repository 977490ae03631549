package isolation

import (
	"net/http"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestQuotasOfClaimsAndWaitsHoldAcrossNodes(t *testing.T) {
	t.Parallel()
	c := start(t, setup{quotas: keys.Quotas{MaxClaims: 3, MaxWaits: 2}})
	leader, ctx := c.Leader(), t.Context()
	followers := c.Others(leader)
	own := must.Get(c.flood(followers[0]).Acquire(ctx, longClaim("own")))
	for _, n := range followers {
		c.send(n, c.post("/v1/acquire", `{"lock":"held","wait_ms":3600000}`))
	}
	awaitMetric(t, leader, "picket_waiters", 2)
	for _, n := range c.Nodes {
		_, err := c.flood(n).Acquire(ctx, longClaim("another"))
		wantOverloaded(t, err, api.QuotaClaims, "flood")
		watch := c.flood(n).Do(ctx, http.MethodGet, "/v1/lock?name=x&after=1&wait_ms=60000", nil, nil)
		wantOverloaded(t, watch, api.QuotaWaits, "flood")
		must.Get(c.flood(n).Renew(ctx, own.ID))
		must.Get(n.Acquire(ctx, api.AcquireRequest{Lock: n.Name, WaitMs: 1000}))
	}
	if err := c.flood(leader).Release(ctx, own.ID); err != nil {
		t.Fatal(err)
	}
	must.Get(c.flood(leader).Acquire(ctx, longClaim("another")))
}

func TestRateIsChargedOnceForTheWholeCluster(t *testing.T) {
	t.Parallel()
	c := start(t, setup{quotas: keys.Quotas{Rate: 0.001}}) // one call, and no refill within the test
	ctx := t.Context()
	own := must.Get(c.flood(c.Follower()).Acquire(ctx, longClaim("own")))
	for _, n := range c.Nodes {
		flood := c.flood(n)
		_, err := flood.Acquire(ctx, longClaim("another"))
		wantOverloaded(t, err, api.QuotaRate, "flood")
		_, err = flood.Locks(ctx, "")
		wantOverloaded(t, err, api.QuotaRate, "flood")
		must.Get(flood.Renew(ctx, own.ID))
		if err := flood.Do(ctx, http.MethodPost, "/v1/renew", api.RenewRequest{ID: own.ID, TTLMs: new(int64(hourMs))}, nil); err != nil {
			t.Fatalf("a change of TTL: %v", err)
		}
		c.wantQuietServed(n)
	}
	if err := c.flood(c.Follower()).Release(ctx, own.ID); err != nil {
		t.Fatal(err)
	}
}

func TestOneKeyCannotTakeEveryWaitSlot(t *testing.T) {
	t.Parallel()
	c := start(t, setup{nodes: 1, flags: []string{"--max-waits", "16"}})
	n := c.Nodes[0]
	next := batch(t, c.flood(n), calls(20, func(int) api.Call {
		return api.Call{Acquire: &api.AcquireRequest{Lock: "held", WaitMs: hourMs}}
	}))
	wantOverloaded(t, next().Error, "", "--max-waits")
	awaitMetric(t, n, "picket_open_waits", 14)
	must.Get(n.Acquire(t.Context(), api.AcquireRequest{Lock: "free", WaitMs: 1000}))
}

func TestRepeatsOfAWaiterCountAsWaits(t *testing.T) {
	t.Parallel()
	n := testcluster.Start(t, testcluster.Config{Nodes: 1, Flags: []string{"--max-waits", "2"}}).Nodes[0]
	holder := must.Get(n.Acquire(t.Context(), longClaim("a")))
	id := testcluster.NewID()
	outcomes := make(chan error, 21)
	ask := func(waitMs int64) {
		_, err := n.Acquire(t.Context(), api.AcquireRequest{Lock: "a", ID: id, WaitMs: waitMs})
		outcomes <- err
	}
	go ask(hourMs)
	awaitMetric(t, n, "picket_waiters", 1)
	for range 20 {
		go ask(0)
	}
	for range 19 {
		wantOverloaded(t, <-outcomes, "", "--max-waits")
	}
	if err := n.Release(t.Context(), holder.ID); err != nil {
		t.Fatal(err)
	}
	if first, repeat := <-outcomes, <-outcomes; first != nil || repeat != nil {
		t.Fatalf("the waiter and the repeat that had a slot got %v and %v", first, repeat)
	}
	awaitMetric(t, n, "picket_open_waits", 0)
}
