package report

import (
	"fmt"
	"html"
	"strings"

	"github.com/picketlock/picket/bench/internal/compare"
	"github.com/picketlock/picket/bench/internal/system"
)

// The chart's geometry, in pixels. It has a panel for each workload.
const (
	chartWidth = 900
	margin     = 20
	rowHeight  = 22
	barLeft    = 210
	barWidth   = 440
	rateRight  = 720
	p50Right   = 800
	p99Right   = chartWidth - margin
)

// The bars' colours, which stay apart for the colour-blind.
const (
	picketColour   = "#0072b2"
	durableColour  = "#8a94a0"
	volatileColour = "#e69f00"
)

type chart struct {
	strings.Builder
	y int // the baseline of the current row
}

// Chart draws the comparison as SVG. It is empty if that step has not been run.
func (r Results) Chart() string {
	if r.Compare == nil {
		return ""
	}
	result := r.Compare.Result
	c := &chart{y: margin + 14}
	c.text(margin, `font-size="17" font-weight="bold"`, "Acquire-and-release cycles a second")
	c.y += rowHeight
	c.text(margin, "", fmt.Sprintf("Bars are medians of %d rounds, and lines their range. Each panel has its own scale.", result.Plan.Rounds))
	c.legend()
	for _, w := range compare.Workloads() {
		c.panel(w.String(), result, w)
	}
	if r.Delay != nil {
		d := r.Delay.Result
		for _, w := range []compare.Workload{{Callers: 512, Locks: 512}, {Callers: 1, Locks: 1}} {
			c.panel(fmt.Sprintf("%v, with %s each way between nodes (a separate run of %d rounds)", w, duration(d.Delay), d.Plan.Rounds), d.Result, w)
		}
	}
	c.y += rowHeight * 3 / 2
	c.text(margin, `font-size="11"`, "All on loopback: "+r.Compare.Machine.String())
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" width="%[1]d" height="%[2]d" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Lock services compared, in cycles a second</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s</svg>
`, chartWidth, c.y+margin, c.String())
}

func (c *chart) text(x int, attributes, text string) {
	fmt.Fprintf(c, "<text %s>%s</text>\n", strings.TrimSpace(fmt.Sprintf(`x="%d" y="%d" %s`, x, c.y, attributes)), html.EscapeString(text))
}

func (c *chart) bar(x int, width float64, colour string) {
	fmt.Fprintf(c, `<rect x="%d" y="%d" width="%.1f" height="15" fill="%s"/>`+"\n", x, c.y-12, width, colour)
}

func (c *chart) legend() {
	c.y += rowHeight + 4
	for i, key := range [][2]string{
		{picketColour, "Picket: synced to disk"}, {durableColour, "others that sync to disk"}, {volatileColour, "in memory only"},
	} {
		x := margin + i*220
		c.bar(x, 15, key[0])
		c.text(x+22, "", key[1])
	}
}

func (c *chart) panel(title string, result compare.Result, w compare.Workload) {
	const right = `text-anchor="end"`
	c.y += rowHeight * 7 / 4
	c.text(margin, `font-weight="bold"`, title)
	c.text(rateRight, right+` font-weight="bold"`, "cycles/s")
	c.text(p50Right, right+` font-weight="bold"`, "p50")
	c.text(p99Right, right+` font-weight="bold"`, "p99")
	highest := 1.0
	for _, s := range result.Systems {
		highest = max(highest, spreadOf(samples(result, s.Name, w), rate).high)
	}
	scale := barWidth / highest
	for _, s := range result.Systems {
		runs := samples(result, s.Name, w)
		rates := spreadOf(runs, rate)
		c.y += rowHeight
		c.text(margin, "", s.Name+" "+s.Version)
		c.bar(barLeft, max(rates.median*scale, 1), colourOf(s))
		fmt.Fprintf(c, `<path d="M%.1f %d v7 m0 -3.5 H%.1f m0 -3.5 v7" stroke="#1f2328" fill="none"/>`+"\n",
			barLeft+rates.low*scale, c.y-8, barLeft+rates.high*scale)
		c.text(rateRight, right, whole(rates.median))
		c.text(p50Right, right, duration(spreadOf(runs, p50).median))
		c.text(p99Right, right, duration(spreadOf(runs, p99).median))
	}
}

func colourOf(s system.Traits) string {
	switch {
	case strings.HasPrefix(s.Name, system.NamePicket):
		return picketColour
	case s.Syncs:
		return durableColour
	default:
		return volatileColour
	}
}
