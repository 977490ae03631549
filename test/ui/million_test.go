//go:build slow

package ui

import (
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// TestSlowDashboardWithAMillionLocks checks what keeps the page quick: neither
// what it fetches nor what it draws grows with the number of locks. The claims
// are of 64 locks each, which also makes every event as large as one can be.
// Times are only logged.
func TestSlowDashboardWithAMillionLocks(t *testing.T) {
	const total = 1_000_000
	browser := startBrowser(t)
	node := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	var fill errgroup.Group
	fill.SetLimit(32)
	for first := 0; first < total; first += api.MaxLocksPerClaim {
		fill.Go(func() error {
			request := api.AcquireRequest{Locks: numbered("item/", first, api.MaxLocksPerClaim), TTLMs: new(hour), Label: "importer"}
			_, err := node.Acquire(t.Context(), request)
			return err
		})
	}
	if err := fill.Wait(); err != nil {
		t.Fatal(err)
	}

	timed := func(what string, step func()) {
		start := time.Now()
		step()
		t.Logf("%s: %v", what, time.Since(start).Round(time.Millisecond))
	}
	var p tab
	timed("new tab to the first page of locks", func() {
		p = openTab(t, browser, node)
		p.lists(column("Held now", "Lock"), numbered("item/", 0, 50)...)
	})
	p.sees(".summary", "1,000,000")
	timed("next page", func() {
		p.activate(`a[rel="next"]`)
		p.lists(column("Held now", "Lock"), numbered("item/", 50, 50)...)
	})
	timed("typing a prefix to its locks", func() {
		p.shortcut("/")
		p.press("item/076543")
		p.lists(column("Held now", "Lock"), numbered("item/", 765_430, 10)...)
	})
	timed("timeline to its latest event", func() {
		hold(t, node, api.AcquireRequest{Lock: "last", Label: "latest"})
		p.visit("#timeline")
		p.sees(column("Events", "Who"), "latest")
	})
	t.Logf("one redraw of the timeline: %.0f ms", eval[float64](p, `(() => {
		const start = performance.now();
		document.querySelector("#range").dispatchEvent(new Event("change"));
		return performance.now() - start;
	})()`))

	if elements := eval[int](p, `document.querySelectorAll("*").length`); elements > 5000 {
		t.Errorf("the page has %d elements", elements)
	}
	largest := eval[int](p, `Math.max(...performance.getEntriesByType("resource")
		.filter(({ name }) => name.includes("/v1/locks")).map((entry) => entry.decodedBodySize))`)
	if largest == 0 || largest > 64<<10 {
		t.Errorf("the largest list of locks had %d bytes", largest)
	}
}
