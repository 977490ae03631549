package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/picketlock/picket/bench/internal/compare"
)

// samples returns one system's runs of one workload, in the order of rounds.
func samples(result compare.Result, system string, w compare.Workload) []compare.Sample {
	var found []compare.Sample
	for _, s := range result.Samples {
		if s.System == system && s.Workload == w {
			found = append(found, s)
		}
	}
	return found
}

func rate(s compare.Sample) float64            { return s.Rate }
func serverCPU(s compare.Sample) time.Duration { return s.ServerCPU }
func p50(s compare.Sample) time.Duration       { return s.P50 }
func p99(s compare.Sample) time.Duration       { return s.P99 }

func (r Results) systems(p *page) {
	if r.Compare == nil {
		return
	}
	p.paragraph("Machine: %s.", r.Compare.Machine)
	p.table("system", "version", "servers", "client", "syncs to disk", "replicates", "queues fairly", "batches in the client")
	for _, s := range r.Compare.Result.Systems {
		p.row(s.Name, s.Version, whole(s.Servers), s.Recipe, yesNo(s.Syncs), yesNo(s.Replicates), yesNo(s.Fair), yesNo(s.Batches))
	}
}

// method says how a comparison was run.
func (p *page) method(result compare.Result) {
	p.paragraph("Medians of %d rounds, with the lowest and highest in brackets. Each run lasts %v, after %v of warm-up.",
		result.Plan.Rounds, result.Plan.Duration, result.Plan.Warmup)
	for _, failure := range result.Repeated {
		p.paragraph("One run failed and was repeated: `%s`", strings.ReplaceAll(strings.Join(strings.Fields(failure), " "), "`", "'"))
	}
}

func (r Results) throughput(p *page) {
	if r.Compare == nil {
		return
	}
	result := r.Compare.Result
	p.method(result)
	for _, w := range compare.Workloads() {
		p.table(w.String(), "cycles a second", "acquire p50", "acquire p99", "server CPU a cycle", "client CPU a cycle", "callers with no cycle in the run")
		for _, system := range result.Systems {
			runs := samples(result, system.Name, w)
			p.row(system.Name, spreadOf(runs, rate).show(whole),
				duration(spreadOf(runs, p50).median),
				duration(spreadOf(runs, p99).median),
				duration(spreadOf(runs, serverCPU).median),
				duration(spreadOf(runs, func(s compare.Sample) time.Duration { return s.ClientCPU }).median),
				whole(spreadOf(runs, func(s compare.Sample) float64 { return float64(s.Starved) }).median))
		}
	}
}

func (r Results) failover(p *page) {
	if r.Failover == nil {
		return
	}
	p.table("system", "client is on", "trials of each", "leader killed", "leader paused")
	for _, f := range r.Failover.Result {
		on := "the followers"
		if f.AtLeader {
			on = "the leader"
		}
		p.row(f.System, on, fmt.Sprint(len(f.Times[compare.Killed])),
			spreadOf(f.Times[compare.Killed], itself).show(duration), spreadOf(f.Times[compare.Paused], itself).show(duration))
	}
}
