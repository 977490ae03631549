//go:build slow

package main

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/bench/internal/compare"
	"github.com/picketlock/picket/bench/internal/report"
	"github.com/picketlock/picket/bench/internal/system"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// runSmall runs steps on real servers, and checks that they leave no file behind.
func runSmall(t *testing.T, args string) report.Results {
	t.Helper()
	out, dir := t.TempDir(), t.TempDir()
	err := run(t.Context(), append(strings.Fields(args), "--out", out, "--dir", dir))
	if missing, ok := errors.AsType[*system.MissingError](err); ok {
		testcluster.Missing(t, missing.File, "apt-get install "+missing.Package)
	}
	if err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
	results, err := report.Load(out)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func TestSlowEverySystemRunsEveryWorkload(t *testing.T) {
	samples := runSmall(t, "compare --rounds 1 --duration 500ms --warmup 200ms --prime 1ms").Compare.Result.Samples
	if want := len(allSystems) * len(compare.Workloads()); len(samples) != want {
		t.Errorf("got %d samples, want %d", len(samples), want)
	}
	for _, name := range []string{
		system.NamePicket, system.NamePicketHTTP, system.NamePicketFive, system.NamePicketRedis, system.NamePicketIdle, system.NameRedisDurable,
		system.NameEtcd, system.NameZooKeeper, system.NameRedlock, system.NameRedis, system.NameMariaDB,
	} {
		if !slices.ContainsFunc(samples, func(s compare.Sample) bool { return s.System == name && s.Rate > 0 && s.ServerCPU > 0 }) {
			t.Errorf("%s did no work", name)
		}
	}
}

// A system that bypassed the relay, or did not wait for a replica, would answer sooner.
func TestSlowEveryGrantCrossesTheDelayedLinks(t *testing.T) {
	d := runSmall(t, "delay --delay 5ms --delay-rounds 1 --duration 400ms --warmup 100ms --prime 1ns").Delay.Result
	if want := len(linkedSystems) * len(compare.Workloads()); len(d.Samples) != want || d.RoundTripP50 < 2*d.Delay {
		t.Errorf("got %d samples, want %d, and a round trip of %v", len(d.Samples), want, d.RoundTripP50)
	}
	for _, s := range d.Samples {
		if s.Workload.Callers == 1 && s.P50 < 2*d.Delay {
			t.Errorf("%s granted in %v, with %v between nodes", s.System, s.P50, d.Delay)
		}
	}
}

func TestSlowFailoverIsTimed(t *testing.T) {
	results := runSmall(t, "failover --trials 1").Failover.Result
	if len(results) != 5 {
		t.Errorf("got %d series, want 5", len(results))
	}
	for _, f := range results {
		// No system replaces a silent leader before a timeout of 100 ms or more.
		if len(f.Times[compare.Killed]) != 1 || f.Times[compare.Paused][0].Milliseconds() < 100 {
			t.Errorf("got %+v", f)
		}
	}
}

func TestSlowScaleRunsLoseNothing(t *testing.T) {
	r := runSmall(t, "locks sessions waiters overload soak --locks 5000 --sessions 500 --session-ttl 6s --waiters 300 "+
		"--duration 200ms --snapshot-wait 0 --overload 2s --soak 5s")
	sizes := slices.Concat(r.Locks.Result, r.Sessions.Result, r.Waiters.Result)
	if len(sizes) != 6 {
		t.Errorf("got %d sizes, want 6", len(sizes))
	}
	for _, s := range sizes {
		if s.Lost != 0 || s.Heap == 0 || s.Rate == 0 || s.Health.Renewals == 0 {
			t.Errorf("got %+v", s)
		}
	}
	if o := r.Overload.Result; o.Granted == 0 || o.ShedReleases != 0 {
		t.Errorf("got %+v", o)
	}
	if s := r.Soak.Result; s.Cycles == 0 || len(s.Spans) == 0 || s.Spans[0].Disk == 0 {
		t.Errorf("got %+v", s)
	}
}

func TestSlowBaselineRunsBesideThisCheckout(t *testing.T) {
	r := runSmall(t, "compare locks --systems picket --rounds 1 --duration 200ms --warmup 100ms --locks 1000 --snapshot-wait 0 --baseline "+testcluster.Released(t))
	if systems := r.Compare.Result.Systems; len(systems) != 2 || systems[1].Name != system.NamePicketBaseline {
		t.Errorf("compared %+v", systems)
	}
	if sizes := r.Locks.Result; len(sizes) != 3 || !sizes[2].Baseline || sizes[2].Count != 1000 || sizes[2].Lost != 0 {
		t.Errorf("got %+v", sizes)
	}
}

func TestSlowEveryClientLibraryRuns(t *testing.T) {
	results := runSmall(t, "clients --rounds 1 --duration 1s --warmup 200ms --prime 3s").Clients.Result
	if len(results) != len(allLanguages()) {
		t.Fatalf("got %d languages, want %v", len(results), allLanguages())
	}
	for _, r := range results {
		for _, library := range r.Libraries {
			if !slices.ContainsFunc(r.Samples, func(s compare.Sample) bool { return s.System == library && s.Rate > 0 }) {
				t.Errorf("%s in %s did no work", library, r.Language)
			}
		}
	}
}
