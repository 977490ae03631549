package report

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/bench/internal/compare"
	"github.com/picketlock/picket/bench/internal/system"
)

// threeRounds has ratios of 10, 4 and 4 at 512 callers, though the medians' is 6.
func threeRounds(t *testing.T) Results {
	t.Helper()
	result := compare.Result{Systems: []system.Traits{{Name: system.NamePicket, Version: "<dev> & co"}, {Name: system.NameEtcd}}}
	for _, rates := range [][2]float64{{12000, 1200}, {8000, 2000}, {16000, 4000}} {
		for _, w := range []compare.Workload{{Callers: 512, Locks: 512}, {Callers: 64, Locks: 64}} {
			result.Samples = append(result.Samples,
				compare.Sample{System: system.NamePicket, Workload: w, Rate: rates[0], P99: 12345 * time.Microsecond},
				compare.Sample{System: system.NameEtcd, Workload: w, Rate: rates[1]})
		}
	}
	dir := t.TempDir()
	if err := Save(dir, "compare", Machine{}, result); err != nil {
		t.Fatal(err)
	}
	results, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func TestTablesDivideRatesWithinEachRound(t *testing.T) {
	text := threeRounds(t).Markdown()
	for _, want := range []string{
		"| Picket ÷ | 512 callers, own locks | 64 callers, own locks |",
		"| etcd | 4.00 (4.00–10.0) | 4.00 (4.00–10.0) |",
		"| Picket | 12,000 (8,000–16,000) | 0 µs | 12.3 ms |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
	if strings.Contains(text, "Redlock") || strings.Contains(text, "Soak") {
		t.Errorf("it reports what was not measured:\n%s", text)
	}
}

func TestChartIsXMLWithBarsToScale(t *testing.T) {
	var svg struct {
		Texts []string `xml:"text"`
		Bars  []struct {
			X     int    `xml:"x,attr"`
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(threeRounds(t).Chart()), &svg); err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(svg.Texts, "Picket <dev> & co") {
		t.Errorf("labels: %q", svg.Texts)
	}
	var widths []string
	for _, bar := range svg.Bars {
		if bar.X == barLeft {
			widths = append(widths, bar.Width)
		}
	}
	if want := []string{"330.0", "55.0"}; !slices.Equal(widths[:2], want) {
		t.Errorf("12,000 and 2,000 of 16,000 are %v wide, want %v", widths, want)
	}
}

func TestFillReplacesOnlyWhatIsMarked(t *testing.T) {
	results := threeRounds(t)
	const rest = "<!-- bench: Systems --><!-- end --><!-- bench: Throughput --><!-- end -->outro"
	got, err := results.Fill("intro<!-- bench: Ratios -->stale<!-- end -->" + rest)
	if err != nil || strings.Contains(got, "stale") || !strings.HasPrefix(got, "intro") || !strings.HasSuffix(got, "outro") {
		t.Errorf("got %v\n%s", err, got)
	}
	for _, broken := range []string{rest, "<!-- bench: Ratios -->prose" + rest} {
		if _, err := results.Fill(broken); err == nil {
			t.Errorf("%q was accepted", broken)
		}
	}
}

func TestLoadRefusesAnotherFormat(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "soak.json"), []byte(`{"format":2}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

// oneRound has each system at its rate, for one caller.
func oneRound(rates map[string]float64) (result compare.Result) {
	for name, rate := range rates {
		result.Systems = append(result.Systems, system.Traits{Name: name})
		result.Samples = append(result.Samples, compare.Sample{System: name, Workload: compare.Workload{Callers: 1, Locks: 1}, Rate: rate})
	}
	return result
}

func TestRatiosStayWithinTheirOwnStep(t *testing.T) {
	dir := t.TempDir()
	err := errors.Join(
		Save(dir, "compare", Machine{}, oneRound(map[string]float64{system.NamePicket: 800, system.NameEtcd: 100})),
		Save(dir, "compare", Machine{}, oneRound(map[string]float64{system.NamePicket: 600, system.NamePicketRedis: 300, system.NameRedlock: 100})),
		Save(dir, "delay", Machine{}, compare.Delayed{
			Delay: time.Millisecond, RoundTripP50: 2100 * time.Microsecond,
			Result: oneRound(map[string]float64{system.NamePicket: 70, system.NameRedlock: 50}),
		}))
	results, loadErr := Load(dir)
	if err := errors.Join(err, loadErr); err != nil {
		t.Fatal(err)
	}
	text := results.Markdown()
	for _, want := range []string{
		"| Picket (Redis front) ÷ | one caller |\n|---|---|\n| Picket | 0.50 (0.50–0.50) |\n| Redlock | 3.00 (3.00–3.00) |\n\n",
		"| Redlock | 6.00 (6.00–6.00) |",
		"| Redlock | 50 (50–50) | 0 µs | 0 µs | 1.40 (1.40–1.40) |",
		"through it took 2.10 ms",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
	if strings.Contains(text, system.NameEtcd) {
		t.Errorf("it reports a system of the replaced run:\n%s", text)
	}
	if want := "one caller, with 1.00 ms each way between nodes"; !strings.Contains(results.Chart(), want) {
		t.Errorf("the chart has no panel %q", want)
	}
}
