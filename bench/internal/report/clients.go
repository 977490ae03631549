package report

import (
	"github.com/picketlock/picket/bench/internal/clients"
	"github.com/picketlock/picket/bench/internal/compare"
)

func (r Results) clients(p *page) {
	if r.Clients == nil {
		return
	}
	for _, language := range r.Clients.Result {
		runs, ours := compare.Result{Samples: language.Samples}, language.Libraries[0]
		p.table(language.Language, "library", "cycles a second", ours+" ÷ library")
		for _, w := range language.Workloads {
			p.row(w.String(), ours, spreadOf(samples(runs, ours, w), rate).show(whole), "")
			for _, library := range language.Libraries[1:] {
				p.row("", library, spreadOf(samples(runs, library, w), rate).show(whole), rateRatio(samples(runs, ours, w), samples(runs, library, w)))
			}
		}
		if language.Threads > 0 {
			p.paragraph("A %s client that took and held %s locks used at most %d threads.", language.Language, whole(clients.HeldLocks), language.Threads)
		}
	}
}
