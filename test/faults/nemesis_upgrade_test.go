package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// upgrade takes a cluster of mixed releases through the plan's mixedFaults, and then
// to format 2. Before each fault one node changes its release, in either direction.
// One more fault strikes about when the cluster switches.
func (r *round) upgrade() {
	for _, f := range r.plan.mixedFaults {
		r.awaitProgress()
		if older := r.olderNodes(); len(older) > 1 && chance(r.rng, 70) {
			r.replaceProgram("upgrade a node", pick(r.rng, older), r.useCheckout)
		} else {
			r.replaceProgram("roll a node back", pick(r.rng, r.allBut(older...)), r.useRelease)
		}
		if len(r.olderNodes()) == len(r.cluster.Nodes) {
			r.replaceProgram("upgrade a node", pick(r.rng, r.cluster.Nodes), r.useCheckout)
		}
		r.strike(f)
	}
	for _, n := range r.olderNodes() {
		r.awaitProgress()
		r.replaceProgram("upgrade a node", n, r.useCheckout)
	}
	time.Sleep(upTo(r.rng, time.Second))
	_, others := partition(r.plan.mixedFaults, func(f fault) bool { return f.secure })
	r.strike(pick(r.rng, append(others, faultsNamed("kill the leader", "kill all")...)))

	for _, n := range r.cluster.Nodes {
		testcluster.Eventually(r.t, n.Name+" to have format 2", func(ctx context.Context) error {
			status, err := n.Status(ctx)
			if err == nil && (status.Format < 2 || !status.Ready) {
				err = fmt.Errorf("its status is %+v", status)
			}
			return err
		})
	}
	r.note("switched")
	r.wire.history.switched = r.wire.history.now()
	r.wire.format1.Store(false)
	r.tally.totals["upgrades"]++
}

func faultsNamed(names ...string) (faults []fault) {
	all := allFaults()
	for _, name := range names {
		faults = append(faults, all[slices.IndexFunc(all, func(f fault) bool { return f.name == name })])
	}
	return faults
}

// olderNodes returns those that run the last release.
func (r *round) olderNodes() nodes {
	return slices.DeleteFunc(slices.Clone(r.cluster.Nodes), runsCheckout)
}

func runsCheckout(n *testcluster.Node) bool { return n.RedisAddress != "" }

// hasLiveFailpoints reports whether a knob has an effect on n. The last release has none.
func hasLiveFailpoints(n *testcluster.Node) bool { return n.Live() && runsCheckout(n) }

func (r *round) useRelease(n *testcluster.Node) {
	n.Binary, n.RedisAddress = testcluster.Released(r.t), ""
}

func (r *round) useCheckout(n *testcluster.Node) {
	n.Binary, n.RedisAddress = failpointBinary(r.t), r.redisAddresses[slices.Index(r.cluster.Nodes, n)]
}

// replaceProgram stops a node, in good order or not, and starts it with another program.
func (r *round) replaceProgram(name string, n *testcluster.Node, use func(*testcluster.Node)) {
	r.inject(fault{name: name, inject: func(r *round) {
		n.WaitReady() // and so past the point at which it handles signals
		use(n)
		if chance(r.rng, 50) {
			// A write that an earlier fault delayed may still be under way.
			if code := n.Terminate(); code != 0 && !strings.Contains(n.Log(), "while a write hangs") {
				r.t.Error(violated("liveness", "%s exited with code %d on SIGTERM", n.Name, code))
			}
		}
		n.Kill()
		r.startAgain(n)
	}})
}
