package raft

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/datadir"
	"github.com/picketlock/picket/raft/internal/nodeid"
	"github.com/picketlock/picket/raft/internal/outcome"
	"github.com/picketlock/picket/raft/internal/peernet"
)

// chooseCluster gives an empty node the cluster that its peers know, or
// bootstraps one.
//
// Invariant: a cluster is bootstrapped only if every peer has answered that it is
// empty. A peer that does not answer may be all that is left of a cluster, and a
// second cluster would grant the same locks.
func (j *joiner) chooseCluster(ctx context.Context, replies []*peernet.Reply, unreachable error) error {
	if known := slices.DeleteFunc(slices.Clone(replies), func(r *peernet.Reply) bool { return r.Cluster == "" }); len(known) > 0 {
		if slices.ContainsFunc(known, func(r *peernet.Reply) bool { return r.Cluster != known[0].Cluster }) {
			return errors.New("the nodes in --peers belong to different clusters")
		}
		return j.storage.updateIdentity(func(id *datadir.Identity) { id.Bootstrap = bootstrapIn(known[0]) })
	}
	if unreachable != nil {
		return fmt.Errorf("a new cluster is formed once every node in --peers answers: %w", unreachable)
	}
	ours := sortedPeers(j.config.peers())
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
		j.fail(err)
		return err
	}
	if ours[0].Name != j.config.Name {
		return fmt.Errorf("waiting for %s to form the cluster", ours[0].Name)
	}
	return j.bootstrap(ctx, append(replies, j.describe()))
}

func bootstrapIn(r *peernet.Reply) datadir.Bootstrap {
	return datadir.Bootstrap{Cluster: r.Cluster, TokenFloor: r.TokenFloor, HoldOff: r.HoldOff, StartFormat: r.StartFormat}
}

func sortedPeers(peers []peernet.Peer) []peernet.Peer {
	return slices.SortedFunc(slices.Values(peers), func(a, b peernet.Peer) int { return strings.Compare(a.Name, b.Name) })
}

// bootstrap forms a cluster of the given nodes, with the highest of their
// --token-floor and --hold-off values, in the highest format that they all read.
// It stores the cluster's id last, so that package datadir can undo a bootstrap
// that a crash cut short.
func (j *joiner) bootstrap(ctx context.Context, nodes []*peernet.Reply) error {
	settings := datadir.Bootstrap{Cluster: rand.Text(), StartFormat: fsm.MaxFormat}
	var members hraft.Configuration
	for _, r := range nodes {
		settings.TokenFloor, settings.HoldOff = max(settings.TokenFloor, r.TokenFloor), max(settings.HoldOff, r.HoldOff)
		settings.StartFormat = min(settings.StartFormat, r.MaxFormat)
		members.Servers = append(members.Servers, hraft.Server{ID: r.ID, Address: nodeid.Address(r.ID, peernet.AddressOf(j.config.peers(), nodeid.Name(r.ID)))})
	}
	if err := j.storage.updateIdentity(func(id *datadir.Identity) { id.Bootstrap = datadir.Bootstrap{} }); err != nil {
		return err
	}
	if err := outcome.Await(context.WithoutCancel(ctx), j.raft.BootstrapCluster(members)); err != nil {
		j.failFolder(fmt.Errorf("cannot form the cluster: %w", err))
		return err
	}
	j.config.Log.Info("formed a new cluster", "nodes", len(nodes), "format", settings.StartFormat)
	return j.storage.updateIdentity(func(id *datadir.Identity) { id.Bootstrap = settings })
}
