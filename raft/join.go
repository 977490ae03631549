package raft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/raft/internal/datadir"
	"github.com/picketlock/picket/raft/internal/nodeid"
	"github.com/picketlock/picket/raft/internal/peernet"
)

const (
	// joinInterval is the time between tries for a node that is not ready, and
	// settledInterval between checks for one that is.
	joinInterval    = 50 * time.Millisecond
	settledInterval = time.Second
	// warnAfter is how long a problem may last before it is logged.
	warnAfter = 3 * time.Second
)

// joiner gets this node into its cluster, and answers peers that do the same.
type joiner struct {
	config           *Config
	raft             *consensus
	storage          *storage
	machine          *machine
	leader           *leaderTracker
	members          *memberManager
	peers            peerCaller
	fail, failFolder func(error)

	caughtUp atomic.Pointer[View] // the latest view under which this node caught up
	removed  atomic.Bool          // the leader says that this node is no member
	leaving  atomic.Bool          // the node is about to stop
}

// ready reports whether the node is a voter that has caught up, and means to stay.
func (j *joiner) ready() bool {
	return j.caughtUp.Load() == j.leader.view() && !j.leaving.Load() && j.raft.isVoter()
}

// maintainMembership gets the node into its cluster and keeps it there. Because
// of it, the same flags work for a first start, a restart, a new address and a
// replaced disk.
func (j *joiner) maintainMembership(ctx context.Context) {
	var warnings logThrottle
	var target catchUpTarget
	warnAlone := sync.OnceFunc(func() {
		j.config.Log.Warn("--peers lists no other member: add them, or with a new disk this node would form a second cluster, and grant the same locks")
	})
	for lastReady := time.Now(); ctx.Err() == nil; {
		err := j.joinOrBootstrap(ctx)
		if err == nil {
			err = j.catchUp(ctx, &target)
		}
		if len(j.config.Peers) == 1 && len(j.raft.members()) > 1 {
			warnAlone()
		}
		pause := joinInterval
		switch {
		case err == nil:
			lastReady, pause = time.Now(), settledInterval
		case ctx.Err() == nil && time.Since(lastReady) > warnAfter && warnings.allow(err.Error()):
			j.config.Log.Warn("not ready", "why", err)
		case time.Since(lastReady) > warnAfter:
			pause = 5 * joinInterval
		}
		select {
		case <-time.After(pause):
		case <-j.leader.recheck:
		case <-ctx.Done():
		}
	}
}

// joinOrBootstrap takes one step, and returns nil if the node is a member at its
// address and has a leader.
func (j *joiner) joinOrBootstrap(ctx context.Context) error {
	self, member := j.raft.self()
	view := j.leader.view()
	if member && view.leaderID != "" {
		j.removed.Store(false)
		if self.Address != nodeid.Address(j.raft.id, j.config.address()) {
			_ = j.join(ctx, peernet.Peer(view.Leader)) // it serves meanwhile, and asks again if need be
		}
		return nil
	}
	// Stop waiting for silent peers as soon as this node learns of a leader.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(view.Current, cancel)()

	replies, unreachable := j.queryPeers(ctx)
	if j.raft.empty() {
		if err := j.chooseCluster(ctx, replies, unreachable); err != nil {
			return err
		}
	}
	for _, r := range replies {
		if r.Cluster == j.storage.identity().Cluster && r.Leader.Name != "" {
			return j.join(ctx, r.Leader)
		}
	}
	for _, r := range replies {
		if r.Cluster != "" && r.Cluster != j.storage.identity().Cluster {
			unreachable = errors.Join(unreachable, fmt.Errorf("%s belongs to another cluster: check --peers and --data-dir", nodeid.Name(r.ID)))
		}
	}
	return errors.Join(errors.New("no leader: a majority of the members must be running and able to reach each other"), unreachable)
}

// join asks the leader to add this node. Even if the leader agrees, it returns an
// error, which says why the node is not ready yet.
func (j *joiner) join(ctx context.Context, leader peernet.Peer) error {
	r, err := j.peers.Call(ctx, leader, peernet.PurposeJoin)
	if r != nil {
		j.removed.Store(r.Removed)
	}
	if err != nil {
		return fmt.Errorf("cannot join through %s: %w", leader.Name, err)
	}
	return fmt.Errorf("waiting to hear from the leader, %s: it must be able to reach this node at its address in --peers", leader.Name)
}

// queryPeers asks all the other peers at once. It stops early if the leader
// answers. unreachable says why the missing replies are missing.
func (j *joiner) queryPeers(ctx context.Context) (replies []*peernet.Reply, unreachable error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers, errs := make([]*peernet.Reply, len(j.config.Peers)), make([]error, len(j.config.Peers))
	var asking sync.WaitGroup
	for i, peer := range j.config.peers() {
		if peer.Name == j.config.Name {
			continue
		}
		asking.Go(func() {
			r, err := j.peers.Call(ctx, peer, peernet.PurposeHello)
			if err != nil {
				errs[i] = fmt.Errorf("%s at %s: %w", peer.Name, peer.Address, err)
				return
			}
			answers[i] = r
			if r.Applied > 0 && (j.raft.empty() || r.Cluster == j.storage.identity().Cluster) {
				cancel()
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(answers, func(r *peernet.Reply) bool { return r == nil }), errors.Join(errs...)
}

// catchUpTarget is the applied index that a leader had when this node began
// to follow it.
type catchUpTarget struct {
	view    *View
	applied uint64
}

// catchUp returns nil once the node is a voter that has caught up.
func (j *joiner) catchUp(ctx context.Context, target *catchUpTarget) error {
	view := j.leader.view()
	if j.caughtUp.Load() == view {
		return nil
	}
	if target.view != view {
		r := j.describe()
		if !view.Local() && view.leaderID != "" {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(view.Current, cancel)()
			var err error
			if r, err = j.peers.Call(ctx, peernet.Peer(view.Leader), peernet.PurposeHello); err != nil {
				return fmt.Errorf("cannot reach the leader, %s at %s: %w", view.Leader.Name, view.Leader.Address, err)
			}
		}
		if r.Applied == 0 {
			return errors.New("the leader has not committed an entry yet")
		}
		*target = catchUpTarget{view, r.Applied}
	}
	if !j.raft.isVoter() || j.machine.appliedIndex() < target.applied {
		return errors.New("catching up with the leader")
	}
	if format := j.machine.format(); j.storage.format() < format {
		return fmt.Errorf("migrating the data folder to format %d", format)
	}
	if err := j.storage.updateIdentity(func(id *datadir.Identity) { id.Joined = true }); err != nil {
		return err
	}
	j.caughtUp.Store(view)
	return nil
}
