package raft

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestNodeWhoseStateDiffersSaysSo(t *testing.T) {
	t.Parallel()
	logs, registries := map[string]logLines{}, map[string]*prometheus.Registry{}
	nodes := openCluster(t, 3, func(_ int, config *Config) {
		logs[config.Name], registries[config.Name] = make(logLines, 100), prometheus.NewRegistry()
		config.Log = slog.New(slog.NewTextHandler(logs[config.Name], &slog.HandlerOptions{Level: slog.LevelError}))
		config.Metrics, config.ElectionTimeout = registries[config.Name], time.Second // the lead must not move
	})
	mismatches := func(n *Node) float64 {
		for _, family := range must.Get(registries[n.Name()].Gather()) {
			if family.GetName() == "picket_state_mismatches_total" {
				return family.Metric[0].GetCounter().GetValue()
			}
		}
		panic("the metric is missing")
	}
	commitOnAll := func() {
		index := commitOne(t, nodes...).machine.appliedIndex()
		testcluster.Eventually(t, "every node to apply the entry", func(context.Context) error {
			if slices.ContainsFunc(nodes, func(n *Node) bool { return n.machine.appliedIndex() < index }) {
				return errors.New("one is behind")
			}
			return nil
		})
	}
	leader := commitOne(t, nodes...)
	must.Do(t, submit(leader, acquire("everywhere", "a")).Err)
	commitOnAll()
	odd := nodes[slices.IndexFunc(nodes, func(n *Node) bool { return n != leader })]
	if count := mismatches(odd); count != 0 {
		t.Fatalf("a sound node counted %v mismatches", count)
	}

	term := odd.raft.CurrentTerm()
	odd.machine.mu.Lock()
	odd.machine.state.Apply(term, &fsm.Entry{Term: term, Budget: 10, MaxClaims: 10, Commands: []fsm.Command{acquire("only here", "b")}})
	odd.machine.mu.Unlock()
	commitOnAll()
	for _, n := range nodes {
		if counted, logged := mismatches(n) > 0, len(logs[n.Name()]) > 0; counted != (n == odd) || logged != (n == odd) {
			t.Fatalf("%s differs; %s counted it: %t, and logged it: %t", odd.Name(), n.Name(), counted, logged)
		}
	}
	if line := <-logs[odd.Name()]; !strings.Contains(line, "state differs") {
		t.Errorf("the log has %q", line)
	}
}
