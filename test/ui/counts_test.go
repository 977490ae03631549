package ui

import (
	"context"
	"net/http"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// testCounts checks how re-entries, permits and changed values are shown.
func testCounts(t *testing.T, browser context.Context) {
	node := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	session := must.Get(node.OpenSession(t.Context(), api.SessionRequest{TTLMs: new(hour), Label: "editor"})).ID
	enter := func(lock string, mode api.Mode) api.Grant {
		return hold(t, node, api.AcquireRequest{Lock: lock, Session: session, Owner: "t1", Mode: mode})
	}
	write, read := enter("doc", api.Exclusive), enter("doc", api.Shared)
	enter("doc", api.Shared)
	for range 12 { // more than a page of locks lists
		enter("deep", api.Exclusive)
	}
	train := hold(t, node, api.AcquireRequest{Lock: "gpus", Label: "train", Mode: api.Shared, Limit: new(int64(8)), Permits: new(int64(6))})
	must.Do(t, node.Do(t.Context(), http.MethodPost, "/v1/renew", api.RenewRequest{ID: train.ID, Value: new("epoch 2")}, nil))

	p := openTab(t, browser, node)
	p.lists(column("Held now", "Holder"), "editor as t1 held 12 times", "editor as t1 held 3 times", "train shared, 6 of 8 permits")
	p.await("one bar for each lock", ".bar.holding", func(bars []string) bool { return len(bars) == 3 })

	p.visit("#lock?name=doc")
	p.lists(column("Holders", "Mode"), "exclusive")
	release(t, node, write)
	p.lists(column("Holders", "Holder"), "editor as t1 held 2 times")
	p.lists(column("Holders", "Mode"), "shared")
	release(t, node, read)
	p.lists(column("Holders", "Holder"), "editor as t1")

	p.visit("#lock?name=gpus")
	p.lists(column("Holders", "Value"), "epoch 2")
	p.sees(`[aria-label="Events"] tr`, "updated", "6 permits", "published a new value")
}
