// Package ui drives the dashboard in headless Chromium, against real clusters.
package ui

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// startBrowser returns a context for openTab.
func startBrowser(t *testing.T) context.Context {
	path := testcluster.Require(t, "chromium", "apt-get install chromium")
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(testcluster.Patience),
		// Processes that no test needs, and that cost seconds to start.
		chromedp.Flag("disable-features", "Translate,SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton"),
		// The browser can reach nothing but loopback.
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP "+proxyHost+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	browser, closeBrowser := chromedp.NewContext(allocator)
	t.Cleanup(closeBrowser)
	if err := chromedp.Do(browser); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	return browser
}

// tab is one open dashboard. Its methods end the test if they fail.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// openTab shows a node's list of locks. The test fails if the page throws or breaks
// its security policy.
func openTab(t *testing.T, browser context.Context, node *testcluster.Node) tab {
	t.Helper()
	return openURL(t, browser, node.URL+"/ui/#locks")
}

func openURL(t *testing.T, browser context.Context, url string) tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewWindow(false))
	messages := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for message, err := range messages {
			// The browser also logs each refusal by the API, which is no fault.
			refusal := message.Source == "network" && strings.Contains(message.URL, "/v1/")
			if err == nil && !refusal && (message.IsException() || message.Type == chromedp.ConsoleError) {
				t.Errorf("the page logged %v (%s:%d)", message, message.URL, message.Line+1)
			}
		}
	})
	t.Cleanup(func() { closeTab(); reading.Wait() })
	p := tab{t, ctx}
	// Tabs are used at the same time, and each must think that it has the keyboard.
	if _, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}); err != nil {
		t.Fatal(err)
	}
	p.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url))
	return p
}

// step runs a subtest on the same tab.
func (p tab) step(name string, test func(tab)) {
	p.t.Run(name, func(t *testing.T) { test(tab{t, p.ctx}) })
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, testcluster.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

func eval[T any](p tab, format string, args ...any) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, testcluster.Patience)
	defer cancel()
	script := fmt.Sprintf(format, args...)
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	if err != nil {
		p.t.Fatalf("%s: %v", script, err)
	}
	return value
}

// visit goes to an address within the dashboard, such as "#locks?prefix=a".
func (p tab) visit(hash string) {
	p.t.Helper()
	eval[bool](p, `new Promise((done) => {
		if (location.hash === %[1]q) done(true);
		addEventListener("hashchange", () => done(true), { once: true });
		location.hash = %[1]q;
	})`, hash)
}

// texts returns the text of each visible element that matches, with its white
// space folded.
func (p tab) texts(selector string) []string {
	p.t.Helper()
	return eval[[]string](p, `[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility())
		.map((e) => (e.innerText ?? e.textContent).replace(/\s+/g, " ").trim())`, selector)
}

func (p tab) await(what, selector string, ok func(texts []string) bool) {
	p.t.Helper()
	testcluster.Eventually(p.t, selector+" to show "+what, func(context.Context) error {
		if texts := p.texts(selector); !ok(texts) {
			return fmt.Errorf("it shows %q, on a page that says %q", texts, p.texts("body"))
		}
		return nil
	})
}

// sees waits for one element that matches and has all the phrases.
func (p tab) sees(selector string, phrases ...string) {
	p.t.Helper()
	p.await(fmt.Sprintf("%q", phrases), selector, func(texts []string) bool {
		return slices.ContainsFunc(texts, func(text string) bool {
			return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) })
		})
	})
}

// lists waits until the elements that match have just these texts, in order.
func (p tab) lists(selector string, want ...string) {
	p.t.Helper()
	p.await(fmt.Sprintf("just %q", want), selector, func(texts []string) bool { return slices.Equal(texts, want) })
}

// activate gives an element the focus and presses Enter. Unlike a click at a
// point, that cannot miss when a refresh moves the element.
func (p tab) activate(selector string) {
	p.t.Helper()
	p.sees(selector)
	p.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent("\r"))
}

func (p tab) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// shortcut presses a key that the page may keep from being typed. press sends
// the character apart from its key, so the page could not.
func (p tab) shortcut(key string) {
	p.t.Helper()
	down := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: key, Text: key}
	if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, down); err != nil {
		p.t.Fatal(err)
	}
}

// prefer sets the system's colour scheme: light or dark.
func (p tab) prefer(scheme string) {
	p.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		p.t.Fatal(err)
	}
}

// column selects the cells under a heading of the card with that title.
func column(card, heading string) string {
	return fmt.Sprintf(`[aria-label=%q] td[data-heading=%q]`, card, heading)
}
