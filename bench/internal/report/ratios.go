package report

import (
	"slices"

	"github.com/picketlock/picket/bench/internal/compare"
	"github.com/picketlock/picket/bench/internal/system"
)

// ratios writes Picket's rate divided by that of every other system, and then the
// rates of its other fronts divided by those of the systems that they would replace.
func (r Results) ratios(p *page) {
	if r.Compare == nil {
		return
	}
	result := r.Compare.Result
	var all []string
	for _, s := range result.Systems {
		all = append(all, s.Name)
	}
	p.ratioTable(result, system.NamePicket, all...)
	p.ratioTable(result, system.NamePicketRedis, system.NamePicket, system.NameRedlock, system.NameRedis, system.NameRedisDurable)
	p.ratioTable(result, system.NamePicketHTTP, system.NameEtcd)
	if runs := samples(result, system.NamePicket, contended); len(runs) > 0 {
		// The count includes the few entries a second that only carry the time.
		commits := spreadOf(runs, func(s compare.Sample) float64 { return s.Commits })
		p.paragraph("With %d callers on one lock, Picket makes %s commits for each hand-over.", contended.Callers, commits.show(figure))
	}
}

// ratioTable leaves out the systems and workloads that were not measured.
func (p *page) ratioTable(result compare.Result, ours string, peers ...string) {
	measured := slices.DeleteFunc(compare.Workloads(), func(w compare.Workload) bool { return len(samples(result, ours, w)) == 0 })
	peers = slices.DeleteFunc(slices.Clone(peers), func(peer string) bool {
		return peer == ours || !slices.ContainsFunc(result.Systems, func(s system.Traits) bool { return s.Name == peer })
	})
	if len(measured) == 0 || len(peers) == 0 {
		return
	}
	header := []string{ours + " ÷"}
	for _, w := range measured {
		header = append(header, w.String())
	}
	p.table(header...)
	for _, peer := range peers {
		row := []string{peer}
		for _, w := range measured {
			row = append(row, rateRatio(samples(result, ours, w), samples(result, peer, w)))
		}
		p.row(row...)
	}
}

var contended = compare.Workload{Callers: 64, Locks: 1}

// rateRatio divides rates within each round, so that drift between rounds cancels out.
func rateRatio(ours, theirs []compare.Sample) string {
	var ratios []float64
	for round := range min(len(ours), len(theirs)) {
		if theirs[round].Rate > 0 { // a very short run may finish no cycle
			ratios = append(ratios, ours[round].Rate/theirs[round].Rate)
		}
	}
	if len(ratios) == 0 {
		return ""
	}
	return spreadOf(ratios, itself).show(figure)
}
