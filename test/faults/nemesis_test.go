package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// Mishaps per 1,000 requests.
const (
	calmRate  = 10
	stormRate = 400
)

const (
	storm    = "storm of lost, late and doubled messages"
	flooding = "flood from another key"
)

// fault is one way to break a cluster. round.repair undoes all but a slewed clock.
type fault struct {
	name   string
	inject func(r *round)
	// overlay marks a fault that needs no working cluster, and so can be added
	// to another.
	overlay bool
	// secure marks a fault that needs API keys.
	secure bool
	// format2 marks a fault that must wait for the end of an upgrade. Format 1 misses
	// some damage, and a cluster switches if its last older member leaves.
	format2 bool
}

type nodes = []*testcluster.Node

func allFaults() []fault {
	return []fault{
		{name: "kill the leader", inject: func(r *round) { r.cluster.Leader().Kill() }},
		{name: "kill a minority", overlay: true, inject: (*round).killMinority},
		{name: "kill all", inject: func(r *round) { each(r.cluster.Nodes, (*testcluster.Node).Kill) }},
		{name: "pause the leader", inject: func(r *round) { r.cluster.Leader().Pause() }},
		{name: "pause a minority", overlay: true, inject: (*round).pauseMinority},
		{name: "wipe a disk", format2: true, inject: (*round).wipe},
		{name: "damage a file", format2: true, inject: (*round).damage},
		{name: "slow the disks", overlay: true, inject: (*round).slowDisks},
		{name: "remove and add a member", format2: true, inject: (*round).removeAndAdd},
		{name: "move the lead", inject: func(r *round) {
			r.faultMissed = !r.administer(http.MethodPost, "/v1/leader", &api.MemberRequest{Name: r.cluster.Follower().Name})
		}},
		{name: "cut off a minority", overlay: true, inject: func(r *round) {
			few := r.minority()
			r.network.block(few, r.allBut(few...), bothWays)
		}},
		{name: "cut off the leader", inject: aroundLeader(func(n *network, leader, rest nodes) { n.block(leader, rest, bothWays) })},
		{name: "mute the leader", inject: aroundLeader(func(n *network, leader, rest nodes) { n.block(leader, rest, allBytes) })},
		{name: "deafen the leader", inject: aroundLeader(func(n *network, leader, rest nodes) { n.block(rest, leader, allBytes) })},
		{name: "block one node's requests", overlay: true, inject: func(r *round) {
			one := pick(r.rng, r.cluster.Nodes)
			r.network.block(nodes{one}, r.allBut(one), requests)
		}},
		{name: "bridge", overlay: true, inject: func(r *round) {
			sides := r.shuffled()[1:] // the one left out still reaches both
			r.network.block(sides[:len(sides)/2], sides[len(sides)/2:], bothWays)
		}},
		{name: "slow network", overlay: true, inject: func(r *round) { r.network.slow(upTo(r.rng, 120*time.Millisecond)) }},
		{name: "reset connections", overlay: true, inject: func(r *round) { r.network.reset() }},
		{name: storm, overlay: true, inject: func(r *round) { r.wire.mishapRate.Store(stormRate) }},
		{name: "slew the clocks", overlay: true, inject: (*round).slewClocks},
		{name: flooding, secure: true, inject: (*round).flood},
		{name: "freeze a Go client", overlay: true, inject: func(r *round) { pick(r.rng, r.fronts).freeze() }},
	}
}

func each(some nodes, do func(*testcluster.Node)) {
	for _, n := range some {
		do(n)
	}
}

func (r *round) killMinority() {
	running := slices.DeleteFunc(r.minority(), (*testcluster.Node).Exited)
	r.faultMissed = len(running) == 0
	each(running, (*testcluster.Node).Kill)
}

func (r *round) pauseMinority() {
	live := slices.DeleteFunc(r.minority(), func(n *testcluster.Node) bool { return !n.Live() })
	r.faultMissed = len(live) == 0
	each(live, (*testcluster.Node).Pause)
}

func aroundLeader(cut func(n *network, leader, rest nodes)) func(*round) {
	return func(r *round) {
		leader := r.cluster.Leader()
		cut(r.network, nodes{leader}, r.allBut(leader))
	}
}

func (r *round) shuffled() nodes {
	all := slices.Clone(r.cluster.Nodes)
	r.rng.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

func (r *round) minority() nodes { return r.shuffled()[:len(r.cluster.Nodes)/2] }

func (r *round) allBut(some ...*testcluster.Node) nodes {
	return slices.DeleteFunc(slices.Clone(r.cluster.Nodes), func(n *testcluster.Node) bool { return slices.Contains(some, n) })
}

// strike injects a fault, sometimes with a second on top, leaves it for a
// while, and repairs it.
func (r *round) strike(f fault) {
	r.inject(f)
	anyLive := slices.ContainsFunc(r.cluster.Nodes, (*testcluster.Node).Live)
	if second := pick(r.rng, allFaults()); second.overlay && second.name != f.name && chance(r.rng, 60) && anyLive {
		r.inject(second)
	}
	time.Sleep(r.plan.longestFault/5 + upTo(r.rng, r.plan.longestFault*4/5))
	if chance(r.rng, 50) {
		r.network.reset()
	}
	r.repair()
}

func (r *round) inject(f fault) {
	r.note("%s", f.name)
	r.faultMissed = false
	if f.inject(r); !r.faultMissed {
		r.tally.faults[f.name]++
	}
}

func (r *round) repair() {
	r.note("repair")
	r.network.heal()
	each(r.cluster.Nodes, func(n *testcluster.Node) { r.diskDelays.set(n, 0) })
	r.wire.mishapRate.Store(calmRate)
	for _, f := range r.fronts {
		f.thaw()
	}
	for _, n := range r.cluster.Nodes {
		if n.Exited() {
			r.restart(n)
		} else {
			n.Resume()
		}
	}
}

// restart starts a node that the test has killed.
func (r *round) restart(n *testcluster.Node) {
	if code := n.Wait(); code != -1 || !n.Halted() {
		r.t.Fatal(violated("liveness", "%s exited by itself, with code %d", n.Name, code))
	}
	r.startAgain(n)
}

func (r *round) startAgain(n *testcluster.Node) {
	r.logs[n.Name] += n.Log()
	n.Start()
}

// wipe replaces one disk. Losing a second before the first is made good would
// be the loss of a majority, so it begins and ends with every voter in place.
func (r *round) wipe() {
	r.awaitVoters()
	n := pick(r.rng, r.cluster.Nodes)
	n.Wipe()
	r.restart(n)
	r.awaitVoters()
}

func (r *round) removeAndAdd() {
	r.awaitVoters()
	n := pick(r.rng, r.cluster.Nodes)
	r.changeUntil(n, false, func() { r.administer(http.MethodDelete, "/v1/members/"+n.Name, nil) })
	r.awaitProgress()
	r.changeUntil(n, true, func() {
		r.administer(http.MethodPost, "/v1/members", &api.MemberRequest{Name: n.Name, Address: n.Address})
	})
	r.awaitVoters()
}

// changeUntil repeats a change until n is a member, or is not, as wanted.
func (r *round) changeUntil(n *testcluster.Node, want bool, change func()) {
	testcluster.Eventually(r.t, fmt.Sprintf("%s's membership to be %t", n.Name, want), func(ctx context.Context) error {
		change()
		members, err := membersAt(ctx, r.cluster.Leader())
		if err == nil && slices.ContainsFunc(members, func(m api.MemberHealth) bool { return m.Name == n.Name }) != want {
			err = fmt.Errorf("the members are %+v", members)
		}
		return err
	})
}

// administer makes one attempt, which an election may well defeat.
func (r *round) administer(method, path string, body *api.MemberRequest) (done bool) {
	ctx, cancel := context.WithTimeout(r.t.Context(), 10*time.Second)
	defer cancel()
	var text []byte
	if body != nil {
		text = []byte(compact(body))
	}
	status, reply, err := r.cluster.Leader().Raw(ctx, method, path, text)
	r.note("%s %s %s: %d %s %v", method, path, text, status, reply, err)
	return status == http.StatusOK
}

func membersAt(ctx context.Context, n *testcluster.Node) ([]api.MemberHealth, error) {
	var view api.Cluster
	err := n.Do(ctx, http.MethodGet, "/v1/members", nil, &view)
	return view.Members, err
}

func (r *round) awaitVoters() {
	r.cluster.WaitReady()
	testcluster.Eventually(r.t, "every node to vote", func(ctx context.Context) error {
		members, err := membersAt(ctx, r.cluster.Leader())
		unwell := func(m api.MemberHealth) bool { return !m.Voter || !m.Reachable }
		if err == nil && (len(members) != len(r.cluster.Nodes) || slices.ContainsFunc(members, unwell)) {
			err = fmt.Errorf("the members are %+v", members)
		}
		return err
	})
}

// awaitProgress waits for the workloads to get answers again.
func (r *round) awaitProgress() {
	h := r.wire.history
	goal, redisBefore := h.answered.Load()+r.plan.answersPerFault, h.redisAnswered.Load()
	testcluster.Eventually(r.t, "calls to be answered again", func(context.Context) error {
		if short := goal - h.answered.Load(); short > 0 {
			return violated("liveness", "%d answers short", short)
		}
		if r.hasRedisWorkers && h.redisAnswered.Load() == redisBefore {
			return violated("liveness", "no Redis command was applied")
		}
		return nil
	})
}
