package report

import (
	"slices"

	"github.com/picketlock/picket/bench/internal/compare"
	"github.com/picketlock/picket/bench/internal/system"
)

// ratios writes Picket's rate divided by that of every other system, for each workload.
func (r Results) ratios(p *page) {
	if r.Compare == nil {
		return
	}
	result := r.Compare.Result
	var measured []compare.Workload
	header := []string{"Picket ÷"}
	for _, s := range result.Samples {
		if s.System == system.NamePicket && !slices.Contains(measured, s.Workload) {
			measured = append(measured, s.Workload)
			header = append(header, s.Workload.String())
		}
	}
	peers := slices.DeleteFunc(slices.Clone(result.Systems), func(s system.Traits) bool { return s.Name == system.NamePicket })
	if len(measured) == 0 || len(peers) == 0 {
		return
	}
	p.table(header...)
	for _, peer := range peers {
		row := []string{peer.Name}
		for _, workload := range measured {
			row = append(row, rateRatio(samples(result, system.NamePicket, workload), samples(result, peer.Name, workload)))
		}
		p.row(row...)
	}
	if runs := samples(result, system.NamePicket, contended); len(runs) > 0 {
		// The count includes the few entries a second that only carry the time.
		commits := spreadOf(runs, func(s compare.Sample) float64 { return s.Commits })
		p.paragraph("With %d callers on one lock, Picket makes %s commits for each hand-over.", contended.Callers, commits.show(figure))
	}
}

var contended = compare.Workload{Callers: 64, Locks: 1}

// rateRatio divides rates within each round, so that drift between rounds cancels out.
func rateRatio(ours, theirs []compare.Sample) string {
	var ratios []float64
	for round := range min(len(ours), len(theirs)) {
		ratios = append(ratios, ours[round].Rate/theirs[round].Rate)
	}
	if len(ratios) == 0 {
		return ""
	}
	return spreadOf(ratios, itself).show(figure)
}
