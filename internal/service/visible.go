package service

import (
	"slices"
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
)

// visiblePrefixes returns the part of a prefix that the key may see: sorted,
// and with none that begins with another.
func visiblePrefixes(key *keys.Key, prefix string) []string {
	if key.Allows(prefix) {
		return []string{prefix}
	}
	var within []string
	for _, p := range slices.Sorted(slices.Values(key.Prefixes)) {
		if strings.HasPrefix(p, prefix) && (within == nil || !strings.HasPrefix(p, within[len(within)-1])) {
			within = append(within, p)
		}
	}
	return within
}

// visibleEvent reports whether the event has a lock under the prefix that the
// key may see. It takes out the locks that the key may not.
func visibleEvent(key *keys.Key, prefix string, e *api.Event) bool {
	if hidden := func(name string) bool { return !key.Allows(name) }; slices.ContainsFunc(e.Locks, hidden) {
		e.Locks = slices.DeleteFunc(slices.Clone(e.Locks), hidden)
	}
	return slices.ContainsFunc(e.Locks, func(name string) bool { return strings.HasPrefix(name, prefix) })
}

// visibleDeadlock names the cycle in the message, as far as the key may see it.
func visibleDeadlock(key *keys.Key, err *api.Error) *api.Error {
	const maxSteps = 16
	visible := *err
	visible.Cycle = slices.Clone(err.Cycle)
	var steps []string
	for i, step := range err.Cycle {
		text := describeStep(step)
		if !key.Allows(step.WaitsFor) {
			visible.Cycle[i], text = api.CycleStep{}, "a claim waits for a lock that this key may not see"
		}
		if i < maxSteps {
			steps = append(steps, text)
		}
	}
	if len(steps) > 1 {
		visible.Message += ". The cycle: " + strings.Join(steps, "; ")
	}
	return &visible
}

func describeStep(step api.CycleStep) string {
	who := "a claim"
	switch {
	case step.Owner != "" && step.Label != "":
		who = step.Owner + " (" + step.Label + ")"
	case step.Owner != "" || step.Label != "":
		who = step.Owner + step.Label
	}
	return who + " waits for " + step.WaitsFor
}
