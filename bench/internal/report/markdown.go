package report

import (
	"fmt"
	"strings"
)

type section struct{ title, body string }

// sections leaves out those whose step has not been run.
func (r Results) sections() (sections []section) {
	for _, s := range []struct {
		title string
		write func(*page)
	}{
		{"Ratios", r.ratios}, {"Systems", r.systems}, {"Throughput", r.throughput}, {"Delay", r.delay},
		{"Failover", r.failover}, {"Clients", r.clients},
		{"Size", r.sizes}, {"Restart", r.restart}, {"Soak", r.soak}, {"Overload", r.overload}, {"Floods", r.floods}, {"Bystanders", r.health},
	} {
		var p page
		if s.write(&p); p.Len() > 0 {
			sections = append(sections, section{s.title, p.String()})
		}
	}
	return sections
}

// Markdown returns all the tables.
func (r Results) Markdown() string {
	var p page
	p.paragraph("# Benchmark results")
	for _, s := range r.sections() {
		p.paragraph("## %s", s.title)
		p.gap()
		p.WriteString(s.body)
	}
	return p.String()
}

// Fill returns doc with each section's tables in place of what stands between
// "<!-- bench: TITLE -->" and the next "<!-- end -->".
func (r Results) Fill(doc string) (string, error) {
	const end = "<!-- end -->"
	for _, s := range r.sections() {
		mark := fmt.Sprintf("<!-- bench: %s -->", s.title)
		before, rest, _ := strings.Cut(doc, mark)
		old, after, ended := strings.Cut(rest, end)
		if !ended || strings.Contains(old, "<!--") {
			return "", fmt.Errorf("the page has no %s with its own %s", mark, end)
		}
		doc = before + mark + "\n" + s.body + "\n" + end + after
	}
	return doc, nil
}
