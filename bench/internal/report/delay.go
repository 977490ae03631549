package report

import (
	"github.com/picketlock/picket/bench/internal/compare"
	"github.com/picketlock/picket/bench/internal/system"
)

func (r Results) delay(p *page) {
	if r.Delay == nil {
		return
	}
	d := r.Delay.Result
	p.paragraph("The relay adds %s in each direction. Before the run, a round trip through it took %s at the median, and %s at p99.",
		duration(d.Delay), duration(d.RoundTripP50), duration(d.RoundTripP99))
	p.method(d.Result)
	for _, w := range compare.Workloads() {
		p.table(w.String(), "cycles a second", "acquire p50", "acquire p99", "Picket ÷ system")
		for _, s := range d.Systems {
			runs, ratio := samples(d.Result, s.Name, w), ""
			if s.Name != system.NamePicket {
				ratio = rateRatio(samples(d.Result, system.NamePicket, w), runs)
			}
			p.row(s.Name, spreadOf(runs, rate).show(whole), duration(spreadOf(runs, p50).median), duration(spreadOf(runs, p99).median), ratio)
		}
	}
}
