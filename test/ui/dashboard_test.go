package ui

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// TestDashboard shares one browser. Its parts mostly wait for the page's next
// poll, so they all run at once, whatever the number of cores.
func TestDashboard(t *testing.T) {
	browser := startBrowser(t)
	var running sync.WaitGroup
	for name, test := range map[string]func(*testing.T, context.Context){
		"Pages": testPages, "Use": testUse, "Failures": testFailures, "Keys": testKeys, "Counts": testCounts, "Proxy": testProxy,
		"Contention": testContention,
	} {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, browser) }) })
	}
	running.Wait()
}

func testFailures(t *testing.T, browser context.Context) {
	cluster := testcluster.Start(t, testcluster.Config{})
	home := cluster.Follower()
	p := openTab(t, browser, home)
	grant := hold(t, home, api.AcquireRequest{Lock: "job", Label: "before"})
	// showsLeader allows for elections that the test did not cause.
	showsLeader := func() {
		t.Helper()
		p.await("the leader", ".member", func(chips []string) bool { return slices.Contains(chips, cluster.Leader().Name+" leader") })
	}

	p.visit("#cluster")
	p.lists("#health", "Healthy")
	p.lists(column("Members", "Name"), "n1", "n2", "n3")
	p.lists(column("Members", "Health"), "up", "up", "up")
	showsLeader()

	p.visit("#timeline")
	p.lists(column("Events", "Who"), "before")
	dead := cluster.Leader()
	if dead == home {
		dead = cluster.Others(home)[0]
	}
	dead.Kill()
	showsLeader()
	p.sees("#banner", "Degraded", "cannot reach "+dead.Name, "one more failure")
	release(t, home, grant)
	hold(t, home, api.AcquireRequest{Lock: "job", Label: "after"})
	p.lists(column("Events", "Event"), "granted", "released", "granted")

	cluster.Others(home)[0].Kill()
	p.sees("#banner", "No quorum", "2 of the 3 voters", "may be out of date")
	p.lists("#health", "No quorum")
	p.sees("#view.stale", "after")

	home.Kill()
	p.sees("#banner", "Node unreachable", "Try the dashboard on")
	p.sees(fmt.Sprintf(`#banner a[href="%s/ui/#timeline"]`, dead.URL), dead.Name)

	// With no reload, the history goes on where it stopped: no gap, no repeat.
	for _, node := range cluster.Nodes {
		node.Start()
	}
	hold(t, home, api.AcquireRequest{Lock: "other", Label: "recovered"})
	p.lists(column("Events", "Who"), "recovered", "after", "before", "before")
	p.lists("#health", "Healthy")
	p.lists("#banner p, #view.stale")
}

func testKeys(t *testing.T, browser context.Context) {
	keysFile := filepath.Join(t.TempDir(), "keys")
	add := func(key keys.Key) string {
		secret, err := keys.Add(keysFile, key)
		if err != nil {
			t.Fatal(err)
		}
		return secret
	}
	admin := add(keys.Key{Name: "oncall", Role: keys.Admin})
	reader := add(keys.Key{Name: "viewer", Role: keys.Read, Prefixes: []string{"ours/"}})
	node := testcluster.Start(t, testcluster.Config{Nodes: 1, KeysFile: keysFile, Key: admin}).Nodes[0]
	hold(t, node, api.AcquireRequest{Lock: "ours/a", Label: "us"})
	hold(t, node, api.AcquireRequest{Lock: "theirs/a", Label: "them"})
	p := openTab(t, browser, node)

	p.sees("#login", "needs an API key")
	p.lists("#view")
	p.press("wrong\r")
	p.sees("#login-error", "does not know that key")

	p.press(" Bearer " + reader + " \r")
	p.lists(column("Held now", "Lock"), "ours/a")
	p.lists(".lane > a", "ours/a")
	p.activate("button.revoke")
	p.press("no right\r")
	p.sees("#revoke-error", "admin")
	p.activate("#revoke-cancel")
	p.visit("#sessions")
	p.sees("#view", "admin")

	p.visit("#locks")
	p.do(chromedp.Reload())
	p.lists(column("Held now", "Lock"), "ours/a")
	if eval[bool](p, `(location.href + document.cookie + JSON.stringify(localStorage)).includes(%q)`, reader) {
		t.Error("the key is kept outside the tab")
	}

	if _, err := chromedp.RunResponse(p.ctx, chromedp.Click(chromedp.CSS("#forget"))); err != nil {
		t.Fatal(err)
	}
	p.sees("#login")
	p.press(admin + "\r")
	p.lists(column("Held now", "Lock"), "ours/a", "theirs/a")

	if err := keys.Remove(keysFile, "oncall"); err != nil {
		t.Fatal(err)
	}
	p.sees("#login-error", "does not know that key")
	p.lists("#view")
}
