package ui

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// testPages checks what the pages show.
func testPages(t *testing.T, browser context.Context) {
	node := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	p := openTab(t, browser, node)
	p.step("EmptyShowsACommandThatWorks", func(p tab) { emptyCluster(p) })
	p.step("HoldersAndQueue", func(p tab) { holdersAndQueue(p, node) })
	p.step("Sessions", func(p tab) { sessions(p, node) })
	p.step("ExpiryStandsOut", func(p tab) { timeline(p, node) })
	p.step("TextStaysText", func(p tab) { textStaysText(p, node) })
}

func emptyCluster(p tab) {
	testcluster.Require(p.t, "curl", "apt-get install curl")
	p.sees(".empty", "No lock is held")
	command := exec.Command("sh", "-c", p.texts(".empty pre")[0])
	command.Env = append(testcluster.Environ(), "no_proxy=*")
	if out, err := command.CombinedOutput(); err != nil {
		p.t.Fatalf("%v: %v\n%s", command, err, out)
	}
	p.sees(".lane", "demo")
}

func holdersAndQueue(p tab, node *testcluster.Node) {
	grant := hold(p.t, node, api.AcquireRequest{Lock: "db/migrate", Label: "ci 811", Value: "10.0.0.7:80", TTLMs: new(hour + hour/2)})
	for i, priority := range []int64{0, 0, 5, 0} {
		queue(p.t, node, api.AcquireRequest{Lock: "db/migrate", Label: fmt.Sprint("waiter ", i), Priority: priority})
	}
	for _, label := range []string{"reader a", "reader b"} {
		hold(p.t, node, api.AcquireRequest{Lock: "db/pool", Label: label, Mode: api.Shared, Limit: new(int64(3))})
	}

	p.visit("#locks?prefix=db/")
	p.lists(column("Held now", "Holder"), "ci 811", "reader a shared, limit 3", "reader b shared, limit 3")
	p.sees("tbody tr", "db/migrate", fmt.Sprint(grant.Token), "1h 2", "and 1 more")
	p.lists(".queue li", "waiter 2", "waiter 0", "waiter 1")
	heldFor := p.texts(column("Held now", "Held for"))[0]
	p.await("the time held to grow", column("Held now", "Held for"), func(texts []string) bool { return texts[0] != heldFor })

	p.activate("a.rest")
	p.lists("h1#title", "db/migrate")
	p.lists(column("Holders", "Value"), "10.0.0.7:80")
	p.lists(column("Queue", "Waiter"), "waiter 2", "waiter 0", "waiter 1", "waiter 3")
	release(p.t, node, grant)
	p.lists(column("Holders", "Holder"), "waiter 2")
}

func sessions(p tab, node *testcluster.Node) {
	session, err := node.OpenSession(p.t.Context(), api.SessionRequest{Label: "worker 3", TTLMs: new(hour)})
	if err != nil {
		p.t.Fatal(err)
	}
	grant := hold(p.t, node, api.AcquireRequest{Lock: "shard/1", Session: session.ID, Owner: "main"})
	p.activate(`nav a[href="#sessions"]`)
	p.lists(column("Open now", "Session"), "worker 3")
	p.lists(column("Open now", "Claims"), "1")
	p.activate("tbody a")
	p.sees(`[aria-label="Claims"] tr`, "shard/1", "as main", "holding", fmt.Sprint(grant.Token))
	if err := node.CloseSession(p.t.Context(), session.ID); err != nil {
		p.t.Fatal(err)
	}
	p.sees("#view", "This session has ended")
}

func timeline(p tab, node *testcluster.Node) {
	p.visit("#timeline?prefix=cron/")
	release(p.t, node, hold(p.t, node, api.AcquireRequest{Lock: "cron/mail", Label: "tidy"}))
	hold(p.t, node, api.AcquireRequest{Lock: "cron/backup", Label: "crashed", TTLMs: new(api.MinTTL.Milliseconds())})
	p.sees("tr.bad", "expired", "cron/backup", "crashed")
	p.lists(column("Events", "Event"), "expired", "granted", "released", "granted")
	p.lists(".lane:has(.bar.expired) > a", "cron/backup")
	p.lists(".lane:has(.bar.released) > a", "cron/mail")
	if eval[bool](p, `new Set([".expired", ".released"].map((kind) => getComputedStyle(document.querySelector(kind + " rect")).fill)).size < 2`) {
		p.t.Error("an expiry has the colour of a release")
	}

	eval[bool](p, `document.querySelector("#lost").click(), true`)
	p.lists(column("Events", "Who"), "crashed")
	p.lists(".lane > a", "cron/backup")
	eval[bool](p, `document.querySelector("#lost").click(), true`)
}

func textStaysText(p tab, node *testcluster.Node) {
	const name, label, value = `x/<img src=x onerror=alert(1)>&amp;#?a=%20+"'`, "<b>bold</b>\u202egnp.exe", "</td><script>alert(1)</script>"
	const shownLabel = `<b>bold</b>\u202egnp.exe`
	hold(p.t, node, api.AcquireRequest{Lock: name, Label: label, Value: value})
	p.visit("#locks?prefix=" + url.QueryEscape(name[:8]))
	p.lists(column("Held now", "Lock"), name)
	p.activate("td a.name")
	p.lists("h1#title", name)
	p.lists(column("Holders", "Value"), value)
	p.activate("button.revoke")
	p.sees("#revoke-target", name, shownLabel)
	p.press("<i>why</i>\r")
	p.sees("tr.warn", shownLabel, "<i>why</i>")
	p.lists("main img, main b, main i, dialog img")

	// Should a later change try to make markup of a string, the browser refuses.
	response, err := node.HTTP.Get(node.URL + "/ui/")
	if err != nil {
		p.t.Fatal(err)
	}
	response.Body.Close()
	policy := response.Header.Get("Content-Security-Policy")
	for _, rule := range []string{"default-src 'none'", "script-src 'self';", "connect-src 'self';", "require-trusted-types-for 'script'"} {
		if response.StatusCode != http.StatusOK || !strings.Contains(policy, rule) {
			p.t.Errorf("the page has status %d and the policy %q, want %s", response.StatusCode, policy, rule)
		}
	}
}
