package main

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/picketlock/picket/bench/internal/report"
	"github.com/picketlock/picket/bench/internal/system"
)

func TestMain(m *testing.M) {
	system.ServeChild()
	os.Exit(m.Run())
}

func TestBadArgumentsNameTheirCause(t *testing.T) {
	for args, want := range map[string]string{
		"sock":                  `unknown step "sock"`,
		"--systems consul":      `unknown system "consul"`,
		"--systems redis,redis": "named twice",
		"delay --systems redis": "the step delay needs",
		"--rounds 0":            "--rounds",
		"--waiters 9":           "--waiters",
		"--soak 0":              "above zero",
	} {
		if _, err := parse(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestPageShowsThePublishedResults(t *testing.T) {
	results, err := report.Load("results")
	if err != nil {
		t.Fatal(err)
	}
	page, pageErr := os.ReadFile("../docs/performance.md")
	chart, chartErr := os.ReadFile("results/chart.svg")
	if err := errors.Join(pageErr, chartErr); err != nil {
		t.Fatal(err)
	}
	if shown, measured := strings.Count(string(page), "<!-- bench: "), strings.Count(results.Markdown(), "\n## "); shown != measured {
		t.Errorf("the page has %d sections of figures, and there are results for %d", shown, measured)
	}
	if filled, err := results.Fill(string(page)); err != nil || filled != string(page) || results.Chart() != string(chart) {
		t.Errorf("out of date (%v): go run . report --out results --page ../docs/performance.md", err)
	}
}
