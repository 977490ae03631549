package fsm_test

import (
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

func (r *rig) wantOverloaded(cmd fsm.Command, message string) {
	r.tb.Helper()
	before := r.state.Stats()
	result := r.apply(cmd).Results[0]
	if err := result.Refusal; err == nil || err.Code != api.CodeOverloaded || !strings.Contains(err.Message, message) {
		r.tb.Fatalf("got %s, want overloaded with %q", describe(result), message)
	}
	if after := r.state.Stats(); after != before {
		r.tb.Fatalf("the refusal changed %+v to %+v", before, after)
	}
}

func TestFullSessionIsRefused(t *testing.T) {
	r := newRig(t)
	cmd := r.claim("one more")
	cmd.Session = r.fillSession(func() []string { return []string{"hot"} }, "")
	r.wantOverloaded(cmd, "10000 claims")
}

// TestOneEntryDoesBoundedWork counts events, where BenchmarkLongestApply
// measures time.
func TestOneEntryDoesBoundedWork(t *testing.T) {
	const readers = 2 * serverBudget
	r := newRig(t)
	writer := r.must(r.claim("hot"))
	for range readers {
		cmd := reader(r.claim("hot"))
		cmd.TTL = time.Second
		r.must(cmd)
	}
	drain := func(cmds ...fsm.Command) {
		for due := true; due; cmds = nil {
			revision := r.state.Revision()
			if r.apply(cmds...); r.state.Revision()-revision > serverBudget {
				t.Fatalf("one entry moved %d claims", r.state.Revision()-revision)
			}
			at, ok := r.state.NextDeadline()
			due = ok && at <= r.now
		}
	}
	if drain(release(writer)); r.state.Stats().Holders != readers {
		t.Fatalf("after the release: %+v", r.state.Stats())
	}
	r.now += time.Second
	if drain(); r.state.Stats().Locks != 0 {
		t.Fatalf("after the expiry: %+v", r.state.Stats())
	}
}

// A cycle must be found however long it is, up to the bound on the search.
func TestLongCycleIsNamed(t *testing.T) {
	const links = 500
	r := newRig(t)
	closer := r.chain(links, 0)
	cycle := r.apply(closer[0]).Results[0].Refusal
	if cycle == nil || cycle.Code != api.CodeDeadlock || len(cycle.Cycle) != links+1 {
		t.Fatalf("got %v, want a cycle of %d", cycle, links+1)
	}
}

func TestWouldQueue(t *testing.T) {
	r := newRig(t)
	holder := r.owned(r.claim("hot"))
	r.must(holder)
	reentry, try := r.claim("hot"), r.claim("hot")
	reentry.Session, reentry.Owner, try.Wait = holder.Session, holder.Owner, 0
	for name, c := range map[string]struct {
		cmd  fsm.Command
		want bool
	}{
		"a waiter": {r.claim("hot"), true}, "an owner with no other claim": {r.owned(r.claim("hot")), true},
		"a re-entry": {reentry, false}, "a try": {try, false}, "a retry": {holder, false}, "a free lock": {r.claim("free"), false},
	} {
		if got := r.state.WouldQueue(&c.cmd); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
