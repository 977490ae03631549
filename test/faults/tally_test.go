package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// tally counts what a round, or a soak, went through. The tallies of several runs
// can be added, name by name.
type tally struct {
	underFaults time.Duration
	faults      map[string]int
	totals      map[string]int
}

func newTally() tally { return tally{faults: map[string]int{}, totals: map[string]int{}} }

// count fills in the round's totals. "calls" are the attempts that were sent before the
// faults ended, answered and checked: the sum of the three kinds. A flood's calls are
// not among them.
func (r *round) count(f *facts, increments int) {
	h, totals := r.wire.history, r.tally.totals
	for _, o := range h.ops {
		namesClaim := o.Call.Release != nil || o.Call.Claim != nil || o.Call.Renew != nil || o.Call.Change != nil
		switch {
		case o.Sent > r.faultsEnded:
		case namesClaim && f.claimOf(&o.Call) == nil: // its acquire was never sent, so nothing checks it
		case o.Answer == nil:
			totals["unknown_outcomes"]++
		case o.Redis:
			totals["calls_redis_locks"]++
		default:
			totals["calls_native"]++
		}
	}
	for _, c := range h.counts {
		if c.Sent <= r.faultsEnded {
			totals[map[outcome]string{applied: "calls_redis_counters", notApplied: "loading_replies", unknown: "unknown_outcomes"}[c.Outcome]]++
		}
	}
	r.tally.faults[flooding] = int(r.floodsServed.Load())
	totals["calls"] = totals["calls_native"] + totals["calls_redis_locks"] + totals["calls_redis_counters"]
	for _, count := range r.tally.faults {
		totals["faults"] += count
	}
	totals["rounds"], totals["events"], totals["message_mishaps"] = 1, len(h.events), int(r.wire.mishaps.Load())
	totals["fenced_increments"], totals["stale_holders_fenced"] = increments, r.counters.refused
	for _, log := range r.logs {
		totals["snapshots_installed"] += strings.Count(log, "Installed remote snapshot")
		totals["elections"] += strings.Count(log, "election won")
	}
}

func (t tally) String() string {
	text := fmt.Sprintf("seconds_under_faults=%.0f", t.underFaults.Seconds())
	for _, name := range slices.Sorted(maps.Keys(t.totals)) {
		text += fmt.Sprintf(" %s=%d", name, t.totals[name])
	}
	return text
}
