package service

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/raft"
)

// maxTransfers bounds the attempts to make a named node the leader.
const maxTransfers = 3

// MemberOp is what a MemberTask does.
type MemberOp int

// The operations on members.
const (
	ListMembers        MemberOp = iota
	AddMember                   // Name and Address
	RemoveMember                // Name
	TransferLeadership          // Name, or none for the leader's choice
)

// MemberTask is a request to list or change the members.
type MemberTask struct {
	Op MemberOp
	api.MemberRequest
}

// Members carries out a task, and returns the members as the leader sees them afterwards.
func (s *Service) Members(ctx context.Context, caller *Caller, task MemberTask) (*api.Cluster, *api.Error) {
	cluster, err := s.completeMemberTask(ctx, caller, task)
	s.logMemberTask(caller, task, err)
	return cluster, err
}

func (s *Service) completeMemberTask(ctx context.Context, caller *Caller, task MemberTask) (*api.Cluster, *api.Error) {
	if err := task.check(caller); err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		cluster, err := s.runMemberTask(ctx, caller, task)
		// A leadership transfer is an election, which another node can win.
		lost := err == nil && task.Op == TransferLeadership && task.Name != "" && cluster.Leader != task.Name
		if !lost || caller.Forwarded {
			return cluster, err
		}
		if try == maxTransfers {
			return nil, Refusal(api.CodeUnsafeChange, "%s won the election in place of %s, which may be overloaded; see picket status", cluster.Leader, task.Name)
		}
	}
}

func (t MemberTask) check(caller *Caller) *api.Error {
	if t.Op == ListMembers && caller.key != nil {
		return nil
	}
	if err := caller.RequireClusterAdmin(); err != nil || t.Op != AddMember {
		return err
	}
	if err := raft.CheckName(t.Name); err != nil {
		return Invalid("name", err.Error())
	}
	if err := raft.CheckAddress(t.Address); err != nil {
		return Invalid("address", err.Error())
	}
	return nil
}

func (s *Service) runMemberTask(ctx context.Context, caller *Caller, task MemberTask) (*api.Cluster, *api.Error) {
	op := &memberOperation{service: s, caller: caller, task: task}
	s.retryAcrossLeaders(ctx, caller.Forwarded, op)
	if op.changedHere {
		// The change may have moved the leadership, so the list that follows it is
		// forwarded even for a request that was itself forwarded.
		list := &memberOperation{service: s, caller: caller}
		s.retryAcrossLeaders(ctx, false, list)
		if list.cluster == nil { // and no refusal may suggest that the change was not made
			return nil, changeUnknown(list.refusal)
		}
		return list.cluster, nil
	}
	if op.cluster == nil {
		return nil, cmp.Or(op.refusal, unavailable())
	}
	return op.cluster, nil
}

// memberOperation carries one MemberTask. Once it has finished, one of cluster,
// refusal and changedHere is set.
type memberOperation struct {
	service *Service
	caller  *Caller
	task    MemberTask

	cluster     *api.Cluster
	refusal     *api.Error
	changedHere bool
}

func (m *memberOperation) runOnLeader(ctx context.Context, _ time.Duration) verdict {
	var err error
	switch node := m.service.node; m.task.Op {
	case ListMembers:
		return m.judge(node.Health())
	case AddMember:
		err = node.AddMember(ctx, raft.Peer(m.task.MemberRequest))
	case RemoveMember:
		err = node.RemoveMember(ctx, m.task.Name)
	case TransferLeadership:
		err = node.MoveLeader(ctx, m.task.Name)
	}
	m.changedHere = err == nil
	return m.judge(nil, err)
}

func (m *memberOperation) forward(ctx context.Context, to Leader, _ time.Duration) verdict {
	// A change may itself replace the leader, so only a list ends with its term.
	if m.task.Op == ListMembers {
		var cancel context.CancelFunc
		ctx, cancel = cancelWith(ctx, to.Current)
		defer cancel()
	}
	return m.judge(m.service.forwarder.Members(ctx, to, m.caller, m.task))
}

// judge records an attempt's outcome. A change has no id, so it is retried only
// if it certainly did nothing.
func (m *memberOperation) judge(cluster *api.Cluster, err error) verdict {
	refusal, refused := errors.AsType[*api.Error](err)
	switch {
	case err == nil:
		m.cluster = cluster
	case refused && refusal.Code != api.CodeUnavailable:
		m.refusal = refusal
	case refused || notApplied(err) || m.task.Op == ListMembers:
		return retry
	default:
		m.refusal = changeUnknown(nil)
	}
	return finished
}

func changeUnknown(last *api.Error) *api.Error {
	return Refusal(api.CodeOutcomeUnknown, "the leader was lost during the change; list the members to see whether it was made%s", retryRefused(last))
}
