package report

import (
	"fmt"
	"time"

	"github.com/picketlock/picket/bench/internal/scale"
)

func (r Results) allSizes() (sizes []scale.Size) {
	for _, saved := range []*Saved[[]scale.Size]{r.Locks, r.Sessions, r.Waiters} {
		if saved != nil {
			sizes = append(sizes, saved.Result...)
		}
	}
	return sizes
}

func sizeName(s scale.Size) string {
	name := whole(s.Count) + " " + s.Kind
	if s.Baseline {
		name += " (baseline)"
	}
	return name
}

func (r Results) sizes(p *page) {
	sizes := r.allSizes()
	if len(sizes) == 0 {
		return
	}
	p.table("size", "leader's live heap", "its growth, in bytes each", "resident under load", "its operation", "a second", "server CPU each", "lost")
	for _, s := range sizes {
		p.row(sizeName(s), megabytes(s.Heap), whole(s.HeapEach()), megabytes(s.Resident),
			s.Operation, whole(s.Rate), duration(s.CPU), whole(s.Lost))
	}
	p.table("512 more callers beside", "cycles a second", "acquire p99", "server CPU a cycle", "every node took a snapshot")
	for _, s := range sizes {
		p.row(sizeName(s), spreadOf(s.Load, rate).show(whole), duration(spreadOf(s.Load, p99).median),
			duration(spreadOf(s.Load, serverCPU).median), yesNo(s.Snapshotted))
	}
}

func (r Results) restart(p *page) {
	if r.Locks == nil {
		return
	}
	p.table("size", "one follower, until ready", "all three, until the first grant")
	for _, s := range r.Locks.Result {
		p.row(sizeName(s), duration(s.Restart.Follower), duration(s.Restart.Cluster))
	}
}

func (r Results) soak(p *page) {
	if r.Soak == nil {
		return
	}
	soak := r.Soak.Result
	p.table("until", "cycles a second", "leader's live heap", "resident", "disk")
	for _, s := range soak.Spans {
		p.row(s.End.Round(time.Second).String(), whole(s.Rate), megabytes(s.Heap), megabytes(s.Resident), megabytes(s.Disk))
	}
	p.paragraph("That is %s cycles, with an acquire p99 of %s.", whole(int64(soak.Cycles)), duration(soak.P99))
}

func (r Results) overload(p *page) {
	if r.Overload == nil {
		return
	}
	o := r.Overload.Result
	p.table("for", "capacity", "offered", "granted", "shed with 429", "p99 of an answer", "releases shed")
	p.row(o.Duration.String(), whole(o.Capacity)+"/s", fmt.Sprintf("%s/s (%s×)", whole(o.Offered), figure(o.Offered/o.Capacity)),
		whole(o.Granted)+"/s", whole(o.Shed)+"/s", duration(o.P99), whole(o.ShedReleases))
}

func (r Results) health(p *page) {
	row := func(name string, h scale.Health) {
		if p.Len() == 0 {
			p.table("run", "elections", "leader's snapshots", "renewals", "failed", "slowest")
		}
		p.row(name, fmt.Sprint(h.Elections), whole(h.Snapshots), whole(h.Renewals), whole(h.Failed), duration(h.Slowest))
	}
	for _, s := range r.allSizes() {
		row(sizeName(s), s.Health)
	}
	if r.Soak != nil {
		row("soak", r.Soak.Result.Health)
	}
	if r.Overload != nil {
		row("overload", r.Overload.Result.Health)
	}
}
