package report

func (r Results) floods(p *page) {
	if r.Floods == nil {
		return
	}
	p.table("the other key sends", "p99 of a renewal", "against ordinary load", "slowest", "renewals", "failed", "leases lost", "new leader", "largest node")
	for _, f := range r.Floods.Result {
		p.row(f.Flood, duration(f.P99), figure(float64(f.P99)/float64(r.Floods.Result[0].P99))+"×", duration(f.Slowest),
			whole(f.Renewals), whole(f.Failed), whole(f.Lost), yesNo(f.NewLeader), megabytes(f.Resident))
	}
}
