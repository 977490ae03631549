package ui

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// testUse checks what people do with the pages.
func testUse(t *testing.T, browser context.Context) {
	node := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	p := openTab(t, browser, node)
	p.step("RevokeByKeyboard", func(p tab) { revokeByKeyboard(p, node) })
	p.step("RevokeSparesALaterHolder", func(p tab) { revokeSparesALaterHolder(p, node) })
	p.step("Paging", func(p tab) { paging(p, node) })
	p.step("Pause", func(p tab) { pause(p, node) })
	p.step("LightAndDark", lightAndDark)
	p.step("NarrowScreen", func(p tab) { narrowScreen(p, node) })
}

func revokeByKeyboard(p tab, node *testcluster.Node) {
	grant := hold(p.t, node, api.AcquireRequest{Lock: "deploy", Label: "stuck"})
	hold(p.t, node, api.AcquireRequest{Lock: "backup", Label: "innocent"})
	queue(p.t, node, api.AcquireRequest{Lock: "deploy", Label: "next"})
	p.lists(column("Held now", "Lock"), "backup", "deploy")
	p.shortcut("/")
	p.press(" dep")
	p.lists(column("Held now", "Lock"), "deploy")
	for tabs := 0; len(p.texts("button.revoke:focus")) == 0; tabs++ {
		if tabs == 20 {
			p.t.Fatal("Tab does not reach the Revoke button")
		}
		p.press(kb.Tab)
	}

	// The focus outlives a refresh, and a dialog that is cancelled.
	row := p.texts("tbody tr")
	p.await("a refresh", "tbody tr", func(texts []string) bool { return !slices.Equal(texts, row) })
	p.press(kb.Enter)
	p.sees("dialog", "deploy", "stuck", fmt.Sprint(grant.Token))
	p.press("never mind" + kb.Escape)
	p.lists("dialog")
	p.press(kb.Enter)

	p.sees("#revoke-reason:focus")
	p.press(kb.Enter)
	p.sees("dialog[open] #revoke-reason:invalid")
	if _, err := node.Validate(p.t.Context(), "deploy", grant.Token); err != nil {
		p.t.Fatalf("before a reason was given: %v", err)
	}
	p.press("runner died" + kb.Enter)
	p.sees("#notice", "Revoked", fmt.Sprint(grant.Token))
	p.lists(column("Held now", "Holder"), "next")
	p.visit("#lock?name=deploy")
	p.sees("tr.warn", "revoked", "stuck", "runner died")
}

func revokeSparesALaterHolder(p tab, node *testcluster.Node) {
	first := hold(p.t, node, api.AcquireRequest{Lock: "report", Label: "first"})
	p.visit("#lock?name=report")
	p.activate("button.revoke")
	p.sees("dialog", "first")
	release(p.t, node, first)
	second := hold(p.t, node, api.AcquireRequest{Lock: "report", Label: "second"})
	p.lists(column("Holders", "Holder"), "second")
	p.press("too slow" + kb.Enter)
	p.sees("#revoke-error", "already ended")
	p.press(kb.Escape)
	if _, err := node.Validate(p.t.Context(), "report", second.Token); err != nil {
		p.t.Errorf("the later holder: %v", err)
	}
}

func paging(p tab, node *testcluster.Node) {
	names := numbered("page/", 0, 60)
	hold(p.t, node, api.AcquireRequest{Locks: names})
	p.visit("#locks?prefix=page/")
	p.lists(column("Held now", "Lock"), names[:50]...)
	p.activate(`a[rel="next"]`)
	p.lists(column("Held now", "Lock"), names[50:]...)
	p.lists(`[aria-label="Held now"] footer a`, "First page")
}

func pause(p tab, node *testcluster.Node) {
	hold(p.t, node, api.AcquireRequest{Lock: "pause/a"})
	p.visit("#locks?prefix=pause/")
	p.lists(column("Held now", "Lock"), "pause/a")
	p.activate("#pause")
	hold(p.t, node, api.AcquireRequest{Lock: "pause/b"})
	status, err := node.Status(p.t.Context())
	if err != nil {
		p.t.Fatal(err)
	}
	// The totals stay live, which shows that a refresh has come and gone.
	p.lists(".summary > :first-child dd", fmt.Sprint(status.Locks))
	p.lists(column("Held now", "Lock"), "pause/a")
	p.activate("#pause")
	p.lists(column("Held now", "Lock"), "pause/a", "pause/b")
}

func lightAndDark(p tab) {
	want := func(dark bool, when string) {
		p.t.Helper()
		red := func(property string) int {
			return eval[int](p, `Number(getComputedStyle(document.body)[%q].match(/\d+/)[0])`, property)
		}
		if page, ink := red("backgroundColor"), red("color"); (page < 64 && ink > 192) != dark || (page > 192 && ink < 64) == dark {
			p.t.Errorf("%s: the page's brightness is %d and the text's %d; want dark: %t", when, page, ink, dark)
		}
	}
	p.prefer("light")
	want(false, "on a light system")
	p.prefer("dark")
	want(true, "on a dark system")
	p.activate("#theme")
	want(false, "after the button")
	p.do(chromedp.Reload())
	want(false, "after a reload")
}

func narrowScreen(p tab, node *testcluster.Node) {
	name := "long/" + strings.Repeat("w", api.MaxNameBytes-5)
	hold(p.t, node, api.AcquireRequest{Lock: name, Label: strings.Repeat("l", api.MaxLabelBytes), Value: strings.Repeat("v", api.MaxValueBytes)})
	for _, hash := range []string{"#locks?prefix=long", "#lock?name=" + name, "#timeline", "#cluster"} {
		p.visit(hash)
		p.sees("tbody tr")
		for _, width := range []int64{320, 880} {
			p.do(chromedp.EmulateViewport(width, 700))
			if over := eval[int](p, `document.documentElement.scrollWidth - document.documentElement.clientWidth`); over > 0 {
				p.t.Errorf("%.20s is %d px too wide for a screen of %d px", hash, over, width)
			}
		}
	}
}
