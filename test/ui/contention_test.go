package ui

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

var screenshot = flag.String("screenshot", "", "write a picture of the first page to this file, such as ../../docs/dashboard.png")

// testContention checks the first page, and the keys on the others.
func testContention(t *testing.T, browser context.Context) {
	keysFile := filepath.Join(t.TempDir(), "keys")
	admin := must.Get(keys.Add(keysFile, keys.Key{Name: "oncall", Role: keys.Admin}))
	secrets := map[string]string{}
	for _, name := range []string{"shop", "ci", "reports"} {
		secrets[name] = must.Get(keys.Add(keysFile, keys.Key{Name: name, Role: keys.Lock}))
	}
	node := testcluster.Start(t, testcluster.Config{Nodes: 1, KeysFile: keysFile, Key: admin}).Nodes[0]
	as := func(name string) *testcluster.Node { return &testcluster.Node{Caller: node.WithKey(secrets[name])} }
	shop, ci, reports := as("shop"), as("ci"), as("reports")

	p := openURL(t, browser, node.URL+"/ui/")
	p.sees("#login")
	p.press(admin + "\r")
	p.sees("#view", "Nothing is contended")

	hold(t, ci, api.AcquireRequest{Lock: "deploy/production", Label: "pipeline 811"})
	for i := range 4 {
		queue(t, ci, api.AcquireRequest{Lock: "deploy/production", Label: fmt.Sprint("pipeline ", 812+i)})
	}
	for range 12 {
		release(t, shop, hold(t, shop, api.AcquireRequest{Lock: "stock/42", Label: "checkout 7"}))
	}
	hold(t, shop, api.AcquireRequest{Lock: "stock/42", Label: "checkout 3"})
	queue(t, shop, api.AcquireRequest{Lock: "stock/42", Label: "checkout 5"})
	queue(t, reports, api.AcquireRequest{Lock: "stock/42", Label: "inventory"})
	hold(t, reports, api.AcquireRequest{Lock: "cron/invoices", Label: "batch-2"})
	for range 9 {
		if _, err := reports.Acquire(t.Context(), api.AcquireRequest{Lock: "cron/invoices"}); testcluster.Code(err) != api.CodeBusy {
			t.Fatal(err)
		}
	}
	locks, apiKeys := column("Busiest locks", "Lock"), column("Busiest keys", "Key")
	p.lists(column("Busiest locks", "Refusals"), "0", "0", "9")
	p.lists(locks, "deploy/production", "stock/42", "cron/invoices")
	p.lists(column("Busiest locks", "Waiters"), "4", "2", "0")
	p.sees(column("Busiest locks", "Held by"), "pipeline 811 ci for")
	p.lists(column("Busiest keys", "Waiters"), "4", "1", "1")
	if *screenshot != "" {
		p.sees(".summary", "Waiters 6")
		p.do(chromedp.EmulateViewport(1280, 680))
		must.Do(t, os.WriteFile(*screenshot, must.Get(chromedp.Run(p.ctx, chromedp.CaptureScreenshot())), 0o644))
	}

	p.activate(`th a[href*="by=grants"]`)
	p.lists(column("Busiest keys", "Grants"), "13", "1", "1")
	p.lists("th[aria-sort]", "Grants", "Grants")
	p.activate(`th a[href*="by=refusals"]`)
	p.lists(apiKeys, "reports", "ci", "shop")

	p.activate(apiKeys + " a")
	p.lists(locks, "cron/invoices", "stock/42")
	p.lists(column("Busiest locks", "Waiters"), "0", "1")
	p.activate(`nav a[href="#timeline?key=reports"]`)
	p.lists(column("Events", "Who"), "batch-2 reports", "inventory reports")

	p.visit("#top?by=grants")
	p.do(chromedp.Focus(chromedp.CSS("#key-filter")))
	p.press(" ci ")
	p.lists(apiKeys, "ci")
	p.lists("th[aria-sort]", "Grants", "Grants")

	const name, label = `x/<img src=x onerror=alert(1)>`, "<b>bold</b>\u202e"
	hold(t, ci, api.AcquireRequest{Lock: name, Label: label})
	p.sees("tbody tr", name, `<b>bold</b>\u202e ci`)
	p.visit("#top?key=%3Ci%3E")
	p.sees("#view", "with the key “<i>”")
	p.lists("main img, main b, main i")

	p.visit("#top")
	p.sees(locks, name)
	p.do(chromedp.EmulateViewport(360, 700))
	p.sees(`th a[href*="by=grants"]`)
	if eval[bool](p, `document.documentElement.scrollWidth > document.documentElement.clientWidth`) {
		t.Error("the page is wider than a phone")
	}
	p.visit("#lock?name=stock/42")
	p.lists(column("Queue", "Waiter"), "checkout 5 shop", "inventory reports")
}
