package raft

import (
	"context"
	"errors"
	"fmt"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/peernet"
)

// Format returns the cluster's format, as far as this node knows.
func (j *joiner) Format() int { return clusterFormat(j.machine, j.storage) }

// Introduce fills in what a greeting says of this node.
func (j *joiner) Introduce(g *peernet.Greeting) {
	id := j.storage.identity()
	g.Cluster, g.From, g.Joined, g.Address = id.Cluster, id.ID, id.Joined, j.config.address()
}

// Respond answers a peer that has proved the secret.
//
// Invariant: Raft gets a connection only from a node of this cluster, and only if
// it was meant for this node's id. After a disk is replaced, the address is the
// same, but the old member's votes and entries are gone.
func (j *joiner) Respond(ctx context.Context, g *peernet.Greeting) *peernet.Reply {
	r := j.describe()
	switch {
	case g.Purpose == peernet.PurposeHello:
	case g.Cluster != j.storage.identity().Cluster || g.Cluster == "":
		j.leader.wakeJoiner()
		r.Refusal = "it belongs to another cluster: check --peers, or empty the data folder of the node that is wrong"
		if r.Empty {
			r.Refusal = "it has not found the cluster yet"
		}
	case g.Purpose == peernet.PurposeJoin:
		if err := j.members.handleJoin(ctx, g); err != nil && !errors.Is(err, ErrNotApplied) {
			r.Refusal, r.Removed = err.Error(), errors.Is(err, errRemoved)
		}
	case g.Purpose == peernet.PurposeRedis:
		if j.machine.redisFront() == nil {
			r.Refusal = "it is starting"
		}
	case g.Purpose != peernet.PurposeRaft:
		r.Refusal = fmt.Sprintf("it runs %s, which does not know %q", r.Version, g.Purpose)
	case g.To != j.raft.id:
		r.Refusal = "it is not that member: its data folder was replaced"
	}
	return r
}

// describe returns what this node says of itself in a reply.
func (j *joiner) describe() *peernet.Reply {
	view, empty, id := j.leader.view(), j.raft.empty(), j.storage.identity()
	r := &peernet.Reply{
		ID: id.ID, Version: j.config.Version, MaxFormat: fsm.MaxFormat, Ready: j.ready(),
		Peers: j.config.peers(), Leader: peernet.Peer(view.Leader), Empty: empty,
	}
	if empty {
		r.TokenFloor, r.HoldOff = j.config.TokenFloor, j.config.HoldOff
	} else {
		r.Cluster, r.TokenFloor, r.HoldOff, r.StartFormat = id.Cluster, id.TokenFloor, id.HoldOff, id.StartFormat
	}
	if front := j.machine.redisFront(); front != nil {
		r.RedisAddress = front.Address()
	}
	if view.leadsOpenTerm() {
		r.Applied = j.machine.appliedIndex()
	}
	return r
}
