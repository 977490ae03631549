package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const (
	workersPerCell = 3
	// leastGrants is the traffic that each workload must get in a round.
	leastGrants = 5
)

// plan describes a round. Its seed fixes the faults and each worker's choices,
// but not how they interleave: the processes keep real time.
type plan struct {
	seed   uint64
	nodes  int
	faults []fault
	// longestFault bounds how long a fault is left in place.
	longestFault time.Duration
	// answersPerFault is how many calls must be answered between two faults.
	answersPerFault int64
	// clientCells is how many cells of each kind each Go client works on.
	clientCells int
	// snapshotEntries is low, so that a node which falls behind needs a snapshot.
	snapshotEntries int
	// rest is the longest pause between a worker's turns, which spares the CPU.
	rest time.Duration
}

// round is one cluster's life under faults.
type round struct {
	t        *testing.T
	plan     plan
	rng      *rand.Rand
	cluster  *testcluster.Cluster
	network  *network
	clocks   clocks
	wire     *wire
	fronts   []*front
	clients  []*client.Client
	counters *counters

	tally    tally
	journal  strings.Builder   // the faults, with their times
	logs     map[string]string // of each node's earlier runs
	complete bool              // the history has every event
	suspect  *cell             // the cell that is not linearizable
}

// play runs a round and checks it.
func play(t *testing.T, p plan) tally {
	r := &round{
		t: t, plan: p, rng: rand.New(rand.NewPCG(p.seed, 1)),
		counters: newCounters(), logs: map[string]string{}, tally: newTally(),
	}
	r.cluster = testcluster.New(t, testcluster.Config{Nodes: p.nodes, Binary: slewableBinary(t), Flags: []string{
		"--snapshot-entries", fmt.Sprint(p.snapshotEntries), "--log-level", "debug",
	}})
	r.network = newNetwork(t, r.cluster.Nodes)
	r.clocks = newClocks(t, r.cluster.Nodes)
	r.wire = newWire(t, r.cluster.Nodes)
	each(r.cluster.Nodes, (*testcluster.Node).Start)
	// Deferred, so that a round which gets stuck is checked too: its history may
	// show why.
	func() {
		defer r.judge()
		r.run()
	}()
	return r.tally
}

func (r *round) run() {
	r.awaitVoters()
	ctx, abort := context.WithCancel(r.t.Context())
	stop, finish := context.WithCancel(ctx)
	var workers, watcher sync.WaitGroup
	defer func() {
		abort()
		r.closeClients()
		workers.Wait()
		watcher.Wait()
		r.wire.copies.Wait()
	}()
	idle := r.footprint()
	watchRNG := split(r.rng)
	watcher.Go(func() { r.watchEvents(ctx, watchRNG) })
	line := r.formLine(ctx)

	began := time.Now()
	r.wire.mishapRate.Store(calmRate)
	r.startWorkloads(ctx, stop, &workers)
	for _, f := range r.plan.faults {
		r.awaitProgress()
		r.strike(f)
	}
	r.awaitProgress()
	r.tally.underFaults = time.Since(began)

	r.note("settle")
	r.wire.mishapRate.Store(0)
	finish()
	r.awaitWorkers(&workers)
	r.awaitNoOrphans()
	r.closeClients()
	r.wire.copies.Wait()
	r.awaitVoters()
	r.compareReplicas()
	line.serve(ctx)
	r.awaitNoClaims()
	r.awaitFootprint(idle)
}

func (r *round) startWorkloads(ctx, stop context.Context, workers *sync.WaitGroup) {
	var locks []string
	for _, k := range kinds() {
		cell := "http/" + k.name
		for _, name := range k.locks {
			locks = append(locks, cell+"/"+name)
		}
		for range workersPerCell {
			w := &httpWorker{caller: newCaller(r.wire, split(r.rng)), kind: k, cell: cell, counters: r.counters, rest: r.plan.rest}
			workers.Go(func() { w.run(ctx, stop) })
		}
	}
	locks = append(locks, r.startClients(ctx, stop, workers)...)
	probeRNG := split(r.rng)
	workers.Go(func() { probe(stop, r.wire, probeRNG, locks) })
}

func (r *round) note(format string, args ...any) {
	fmt.Fprintf(&r.journal, "%v %s\n", r.wire.history.now(), fmt.Sprintf(format, args...))
}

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
		err = errors.Join(err, modelErr, checkTraffic(f))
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
	r.count(writes)
	if r.t.Failed() {
		r.keepEvidence(f)
	}
}

// checkAnswers runs the checkers that need no events.
func checkAnswers(f *facts, h *history) error {
	return errors.Join(checkOverlap(safeIntervals(f)), checkOverlap(h.handles), checkTokens(f, h.ops), checkSessions(f, h.ops),
		checkDeadlines(f, h.ops))
}

// checkTraffic fails a round in which some workload did too little to prove
// anything.
func checkTraffic(f *facts) error {
	grants := map[string]int{}
	updates := map[string]int{}
	for _, c := range f.claims {
		if c.heard != never {
			workload, _, _ := strings.Cut(c.cell(), "#")
			grants[workload]++
			updates[workload] += c.updates
		}
	}
	for _, way := range []string{"http/", "go/"} {
		for _, k := range kinds() {
			if got := grants[way+k.name]; got < leastGrants {
				return violated("traffic", "%s%s had only %d grants", way, k.name, got)
			}
			if k.changes && updates[way+k.name] == 0 {
				return violated("traffic", "%s%s changed no value", way, k.name)
			}
		}
	}
	return nil
}
