package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const workersPerCell = 3

// plan describes a round. Its seed fixes the faults and each worker's choices,
// but not how they interleave: the processes keep real time.
type plan struct {
	seed   uint64
	nodes  int
	faults []fault
	// secure turns on TLS and API keys.
	secure bool
	// mixedFaults, unless nil, make the round an upgrade from the last release. They
	// strike before the switch to format 2, and the other faults after it.
	mixedFaults []fault
	// planted says that the nodes have a bug, so the round need not prove them sound.
	planted bool
	load
}

// load is how hard a round's workers and faults press.
type load struct {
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
	// batchSize is the number of calls in a batchWorker's request, and the longest
	// pipeline of Redis commands.
	batchSize int
	// floodBatches is how many batches a flood sends to each node.
	floodBatches int
}

// round is one cluster's life under faults.
type round struct {
	t        *testing.T
	plan     plan
	rng      *rand.Rand
	cluster  *testcluster.Cluster
	network  *network
	wire     *wire
	fronts   []*front
	clients  []*client.Client
	counters *counters
	crew     crew

	clockRates, diskDelays knob
	floodKey               string
	redisAddresses         []string // by node, even while a node has no Redis port
	hasRedisWorkers        bool

	faultMissed  bool          // the fault being injected has found nothing to break
	floodsServed atomic.Int64  // floods of which a node took a batch
	faultsEnded  time.Duration // when calls were answered again after the last repair

	tally    tally
	journal  strings.Builder   // the faults, with their times
	logs     map[string]string // of each node's earlier runs
	complete bool              // the history has every event
	suspect  *cell             // the cell that is not linearizable
}

// crew is a round's workers. Each finishes its turn after stop has ended, unless
// ctx ends too.
type crew struct {
	sync.WaitGroup
	ctx, stop context.Context
}

// repeat starts a worker.
func (c *crew) repeat(turn func(context.Context)) {
	c.Go(func() {
		for c.stop.Err() == nil {
			turn(c.ctx)
		}
	})
}

// play runs a round and checks it.
func play(t *testing.T, p plan) tally {
	r := &round{
		t: t, plan: p, rng: rand.New(rand.NewPCG(p.seed, 1)),
		counters: newCounters(), logs: map[string]string{}, tally: newTally(),
	}
	r.startCluster()
	// Deferred, so that a round which gets stuck is checked too: its history may
	// show why.
	func() {
		defer r.judge()
		r.run()
	}()
	return r.tally
}

func (r *round) startCluster() {
	config := testcluster.Config{Nodes: r.plan.nodes, Binary: failpointBinary(r.t), Redis: true, Flags: []string{
		"--snapshot-entries", fmt.Sprint(r.plan.snapshotEntries), "--log-level", "debug",
	}}
	if r.plan.secure {
		config.TLS, config.KeysFile = true, filepath.Join(r.t.TempDir(), "keys.json")
		config.Key = must.Get(keys.Add(config.KeysFile, keys.Key{Name: "workers", Role: keys.Admin}))
		r.floodKey = must.Get(keys.Add(config.KeysFile, keys.Key{Name: "flood", Role: keys.Lock, Prefixes: []string{floodPrefix}}))
	}
	r.cluster = testcluster.New(r.t, config)
	all := r.cluster.Nodes
	r.redisAddresses = r.cluster.RedisAddresses()
	r.network = newNetwork(r.t, all)
	r.clockRates, r.diskDelays = newKnob(r.t, all, clockRateVariable), newKnob(r.t, all, diskDelayVariable)
	r.wire = newWire(r.t, all, access{r.cluster.ClientTLS, config.Key})
	if r.plan.secure {
		// With HTTP/1.1 each timeout would cost a handshake, and a slow machine never recover.
		each(all, func(n *testcluster.Node) { n.HTTP = r.wire.h2 })
	}
	if r.plan.mixedFaults != nil {
		r.wire.format1.Store(true)
		each(all[1:], r.useRelease)
	}
	each(all, (*testcluster.Node).Start)
}

func (r *round) run() {
	r.awaitVoters()
	ctx, abort := context.WithCancel(r.t.Context())
	stop, finish := context.WithCancel(ctx)
	r.crew.ctx, r.crew.stop = ctx, stop
	var watcher sync.WaitGroup
	defer func() {
		abort()
		r.closeClients()
		r.crew.Wait()
		watcher.Wait()
		r.wire.copies.Wait()
	}()
	idle := r.footprint()
	watchRNG := split(r.rng)
	watcher.Go(func() { r.watchEvents(ctx, watchRNG) })
	line := r.formLine(ctx)

	began := time.Now()
	r.wire.mishapRate.Store(calmRate)
	r.startClients()
	r.startBatchWorkers()
	r.startLapsingHolders()
	r.startKinds(false)
	if r.plan.mixedFaults != nil {
		r.upgrade()
	}
	r.startKinds(true)
	r.startRedisWorkers()
	r.hasRedisWorkers = true
	for _, f := range r.plan.faults {
		r.awaitProgress()
		r.strike(f)
	}
	r.awaitProgress()
	r.tally.underFaults, r.faultsEnded = time.Since(began), r.wire.history.now()
	if !r.plan.planted {
		r.awaitTraffic()
	}

	r.note("settle")
	r.wire.mishapRate.Store(0)
	finish()
	r.awaitWorkers()
	r.awaitNoOrphans()
	r.closeClients()
	r.wire.copies.Wait()
	r.awaitVoters()
	r.awaitRedisFronts()
	r.compareReplicas()
	line.serve(ctx)
	r.awaitNoClaims()
	r.awaitFootprint(idle)
}

// startKinds starts the workloads that need format 2, or those that do not.
func (r *round) startKinds(format2 bool) {
	var locks []string
	for _, k := range kinds() {
		if k.format2 == format2 {
			locks = slices.Concat(locks, r.startHTTPWorkers(k, "http/"+k.name, workersPerCell), r.startClientWorkers(k))
		}
	}
	rng := split(r.rng)
	r.crew.Go(func() { probe(r.crew.stop, r.wire, rng, locks) })
}

func (r *round) note(format string, args ...any) {
	fmt.Fprintf(&r.journal, "%v %s\n", r.wire.history.now(), fmt.Sprintf(format, args...))
}
