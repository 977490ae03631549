package raft

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	hraft "github.com/hashicorp/raft"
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

// applyingSink applies entries to a machine while its snapshot is being written.
type applyingSink struct {
	hraft.SnapshotSink
	data  bytes.Buffer
	apply func()
}

func (s *applyingSink) Write(p []byte) (int, error) {
	s.apply()
	return s.data.Write(p)
}

func TestEntriesApplyWhileASnapshotIsWritten(t *testing.T) {
	const locks = 5000
	newTestMachine := func() *machine {
		return newMachine(func(err error) { t.Error(err) }, func(uint64) { t.Error("a mismatch") })
	}
	m := newTestMachine()
	apply := func(entry fsm.Entry) {
		entry.Term, entry.Format, entry.Budget, entry.MaxClaims = 1, fsm.MaxFormat, 2*locks, 2*locks
		m.Apply(&hraft.Log{Index: m.appliedIndex() + 1, Term: 1, Data: entry.Encode()})
	}
	apply(fsm.Entry{Open: true})
	var commands []fsm.Command
	for i := range locks {
		commands = append(commands, acquire(fmt.Sprint(i), fmt.Sprint("lock/", i)))
	}
	apply(fsm.Entry{Commands: commands})
	index, digest := m.appliedIndex(), m.state.Digest()

	snap, released := must.Get(m.Snapshot()), 0
	sink := &applyingSink{apply: func() {
		released++
		apply(fsm.Entry{Commands: []fsm.Command{{Op: fsm.OpRelease, ID: fmt.Sprint(locks - released)}}})
	}}
	must.Do(t, snap.Persist(sink))
	snap.Release()

	restored := newTestMachine()
	must.Do(t, restored.Restore(io.NopCloser(&sink.data)))
	if restored.applied != index || restored.state.Digest() != digest || restored.format() != fsm.MaxFormat {
		t.Errorf("the snapshot has %d holders at entry %d, want %d at %d", restored.state.Stats().Holders, restored.applied, locks, index)
	}
	if holders := m.state.Stats().Holders; released < 2 || holders != locks-released {
		t.Errorf("after %d releases there are %d holders", released, holders)
	}
}
