package faults

import (
	"errors"
	"slices"
	"strings"
)

// leastGrants is the traffic that each workload must get in a round.
const leastGrants = 5

// judge runs every checker, and keeps the evidence if the round has failed.
func (r *round) judge() {
	h := r.wire.history
	f := gather(h.ops)
	writes, err := r.counters.check()
	err = errors.Join(err, checkAnswers(f, h))
	// Without the last events, the last answers could not be explained.
	if r.complete {
		var modelErr error
		r.suspect, modelErr = checkLinearizable(f, h)
		err = errors.Join(err, modelErr)
	} else {
		_, modelErr := replay(f, h.events)
		err = errors.Join(err, modelErr)
	}
	if err != nil {
		r.t.Error(err)
	}
	for _, n := range r.cluster.Nodes {
		r.logs[n.Name] += n.Log()
	}
	r.count(f, writes)
	if r.t.Failed() {
		r.keepEvidence(f)
	}
}

// checkAnswers runs the checkers that need no events.
func checkAnswers(f *facts, h *history) error {
	return errors.Join(checkOverlap(safeIntervals(f)), checkOverlap(h.handles), checkTokens(f, h.ops), checkSessions(f, h.ops),
		checkDeadlines(f, h.ops), checkCounts(h.counts))
}

// checkTraffic fails a round in which some workload did too little to prove
// anything.
func checkTraffic(f *facts, h *history) error {
	grants := map[string]int{}
	updates := map[string]int{}
	for _, c := range f.claims {
		if c.heard != never {
			workload, _, _ := strings.Cut(c.cell(), "#")
			if c.isKey {
				workload += " keys"
			}
			grants[workload]++
		}
	}
	for _, o := range h.ops {
		if change := o.Call.Change; change != nil && change.Value != nil && o.Answer != nil && o.refusal() == "" {
			workload, _, _ := strings.Cut(f.claims[change.ID].cell(), "#")
			updates[workload]++
		}
	}
	workloads := []string{"batch/mutex"}
	for _, style := range keyStyles() {
		workloads = append(workloads, style.cell, style.cell+" keys")
	}
	for _, k := range kinds() {
		for _, workload := range []string{"http/" + k.name, "go/" + k.name} {
			workloads = append(workloads, workload)
			if k.changes && updates[workload] == 0 {
				return violated("traffic", "%s changed no value", workload)
			}
		}
	}
	for _, workload := range workloads {
		if got := grants[workload]; got < leastGrants {
			return violated("traffic", "%s had only %d grants", workload, got)
		}
	}
	if !slices.ContainsFunc(h.counts, func(c count) bool { return c.Value >= leastGrants && !c.Private }) {
		return violated("traffic", "no Redis counter reached %d", leastGrants)
	}
	return nil
}
