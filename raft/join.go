package raft

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/datadir"
	"github.com/picketlock/picket/raft/internal/nodeid"
)

const (
	// joinInterval paces a node that is on its way in, and settledInterval one
	// that has no more to do, or was removed.
	joinInterval    = 50 * time.Millisecond
	settledInterval = time.Second
	// warnAfter is how long something may be amiss before it is logged.
	warnAfter = 3 * time.Second
)

// maintainMembership gets the node into its cluster and keeps it there. One command line
// thus serves a first start, a restart, a new address and a replaced disk.
func (n *Node) maintainMembership(ctx context.Context) {
	var warnings logThrottle
	var target catchUp
	warnAlone := sync.OnceFunc(func() {
		n.log.Warn("--peers lists no other member: add them, or with a new disk this node would form a second cluster, and grant the same locks")
	})
	for well := time.Now(); ctx.Err() == nil; {
		err := n.joinOrBootstrap(ctx)
		if err == nil {
			err = n.catchUp(ctx, &target)
		}
		if len(n.config.Peers) == 1 && len(n.members()) > 1 {
			warnAlone()
		}
		pause := joinInterval
		switch {
		case err == nil:
			well, pause = time.Now(), settledInterval
		case ctx.Err() == nil && time.Since(well) > warnAfter && warnings.allow(err.Error()):
			n.log.Warn("not ready", "why", err)
		case time.Since(well) > warnAfter:
			pause = 5 * joinInterval
		}
		select {
		case <-time.After(pause):
		case <-n.recheck:
		case <-ctx.Done():
		}
	}
}

// empty reports whether the node has neither voted nor stored an entry.
func (n *Node) empty() bool { return n.raft.CurrentTerm() == 0 && n.raft.LastIndex() == 0 }

// joinOrBootstrap takes one step, and returns nil if the node is a member at its
// address and has a leader.
func (n *Node) joinOrBootstrap(ctx context.Context) error {
	self, member := n.member(n.config.Name)
	view := n.View()
	if member && self.ID == n.id && view.leaderID != "" {
		n.removed.Store(false)
		if self.Address != n.transport.LocalAddr() {
			_ = n.join(ctx, view.Leader) // it serves meanwhile, and asks again if need be
		}
		return nil
	}
	// A new leader is news, and must not wait behind a peer that is silent.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(view.Current, cancel)()

	replies, silence := n.queryPeers(ctx)
	if n.empty() {
		if err := n.chooseCluster(ctx, replies, silence); err != nil {
			return err
		}
	}
	for _, r := range replies {
		if r.Cluster == n.Cluster() && r.Leader.Name != "" {
			return n.join(ctx, r.Leader)
		}
	}
	for _, r := range replies {
		if r.Cluster != "" && r.Cluster != n.Cluster() {
			silence = errors.Join(silence, fmt.Errorf("%s belongs to another cluster: check --peers and --data-dir", nodeid.Name(r.ID)))
		}
	}
	return errors.Join(errors.New("no leader: a majority of the members must be running and able to reach each other"), silence)
}

// join always returns why the node is not settled yet.
func (n *Node) join(ctx context.Context, leader Peer) error {
	r, err := n.call(ctx, leader, purposeJoin)
	if r != nil {
		n.removed.Store(r.Removed)
	}
	if err != nil {
		return fmt.Errorf("cannot join through %s: %w", leader.Name, err)
	}
	return fmt.Errorf("waiting to hear from the leader, %s: it must be able to reach this node at its address in --peers", leader.Name)
}

// queryPeers asks all the other peers at once. It stops early at word of a leader.
func (n *Node) queryPeers(ctx context.Context) (replies []*reply, silence error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers, errs := make([]*reply, len(n.config.Peers)), make([]error, len(n.config.Peers))
	var asking sync.WaitGroup
	for i, peer := range n.config.Peers {
		if peer.Name == n.config.Name {
			continue
		}
		asking.Go(func() {
			r, err := n.call(ctx, peer, purposeHello)
			if err != nil {
				errs[i] = fmt.Errorf("%s at %s: %w", peer.Name, peer.Address, err)
			} else if answers[i] = r; r.Applied > 0 && (n.empty() || r.Cluster == n.Cluster()) {
				cancel()
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(answers, func(r *reply) bool { return r == nil }), errors.Join(errs...)
}

// chooseCluster gives an empty node the cluster that its peers know, or forms
// one if every one of them is empty. Silence is never taken for empty: the
// silent peer may be all that is left of a cluster.
func (n *Node) chooseCluster(ctx context.Context, replies []*reply, silence error) error {
	if known := slices.DeleteFunc(slices.Clone(replies), func(r *reply) bool { return r.Cluster == "" }); len(known) > 0 {
		if slices.ContainsFunc(known, func(r *reply) bool { return r.Cluster != known[0].Cluster }) {
			return errors.New("the nodes in --peers belong to different clusters")
		}
		return n.storage.updateIdentity(func(id *datadir.Identity) { id.Founding = known[0].Founding })
	}
	if silence != nil {
		return fmt.Errorf("a new cluster is formed once every node in --peers answers: %w", silence)
	}
	ours := sortedPeers(n.config.Peers)
	for _, r := range replies {
		if !r.Empty {
			return fmt.Errorf("%s is forming the cluster", nodeid.Name(r.ID))
		}
		if !slices.Equal(sortedPeers(r.Peers), ours) {
			return fmt.Errorf("%s has other --peers: a new cluster needs the same list on every node", nodeid.Name(r.ID))
		}
	}
	if count := len(ours); count != 1 && count != 3 && count != 5 {
		err := fmt.Errorf("--peers lists %d nodes, and none knows a cluster: a new cluster has 1, 3 or 5", count)
		n.fail(err)
		return err
	}
	if ours[0].Name != n.config.Name {
		return fmt.Errorf("waiting for %s to form the cluster", ours[0].Name)
	}
	return n.bootstrap(ctx, append(replies, n.describe()))
}

func sortedPeers(peers []Peer) []Peer {
	return slices.SortedFunc(slices.Values(peers), func(a, b Peer) int { return strings.Compare(a.Name, b.Name) })
}

// bootstrap forms a cluster of the founders, with the most careful of their flags.
// The cluster's id is stored last: see undoFounding.
func (n *Node) bootstrap(ctx context.Context, founders []*reply) error {
	settled := datadir.Founding{Cluster: rand.Text()}
	var members hraft.Configuration
	for _, r := range founders {
		settled.TokenFloor, settled.HoldOff = max(settled.TokenFloor, r.TokenFloor), max(settled.HoldOff, r.HoldOff)
		members.Servers = append(members.Servers, hraft.Server{ID: r.ID, Address: nodeid.Address(r.ID, n.config.addressOf(nodeid.Name(r.ID)))})
	}
	if err := n.storage.updateIdentity(func(id *datadir.Identity) { id.Founding = datadir.Founding{} }); err != nil {
		return err
	}
	if err := await(context.WithoutCancel(ctx), n.raft.BootstrapCluster(members)); err != nil {
		n.failFolder(fmt.Errorf("cannot form the cluster: %w", err))
		return err
	}
	n.log.Info("formed a new cluster", "nodes", len(founders))
	return n.storage.updateIdentity(func(id *datadir.Identity) { id.Founding = settled })
}

// catchUp is how far a leader had got when this node began to follow it.
type catchUp struct {
	view    *View
	applied uint64
}

// catchUp returns nil once the node is a voter that has caught up.
func (n *Node) catchUp(ctx context.Context, target *catchUp) error {
	view := n.View()
	if n.caughtUp.Load() == view {
		return nil
	}
	if target.view != view {
		r := n.describe()
		if !view.Local() && view.leaderID != "" {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(view.Current, cancel)()
			var err error
			if r, err = n.call(ctx, view.Leader, purposeHello); err != nil {
				return fmt.Errorf("cannot reach the leader, %s at %s: %w", view.Leader.Name, view.Leader.Address, err)
			}
		}
		if r.Applied == 0 {
			return errors.New("the leader has not committed an entry yet")
		}
		*target = catchUp{view, r.Applied}
	}
	if !n.isVoter() || n.machine.appliedIndex() < target.applied {
		return errors.New("catching up with the leader")
	}
	if err := n.storage.updateIdentity(func(id *datadir.Identity) { id.Joined = true }); err != nil {
		return err
	}
	n.caughtUp.Store(view)
	return nil
}
