package service

import (
	"cmp"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/millis"
	"github.com/picketlock/picket/raft"
)

// The commands and replies of acquire and renew, for the table of calls.

// dropSinglePermit leaves the default out, so that a leader of any release takes the call.
func dropSinglePermit(c *api.Call, _ *Caller) {
	if valueOr(c.Acquire.Permits, 1) == 1 {
		c.Acquire.Permits = nil
	}
}

func acquireCommand(c *api.Call) fsm.Command {
	r := c.Acquire
	cmd := fsm.Command{
		Op: fsm.OpAcquire, ID: r.ID, Locks: r.Names(),
		Session: r.Session, Owner: r.Owner, Label: r.Label, Value: r.Value, Priority: int32(r.Priority),
		Shared: r.Mode == api.Shared, Limit: int32(valueOr(r.Limit, 0)), Permits: int32(valueOr(r.Permits, 0)),
		Wait: millis.Duration(r.WaitMs), MinHold: millis.Duration(r.MinHoldMs), MaxHold: millis.Duration(valueOr(r.MaxHoldMs, 0)),
	}
	if r.Session == "" {
		cmd.TTL = ttlOrDefault(r.TTLMs)
	}
	return cmd
}

func grantReply(r *raft.Request) *api.Answer {
	mode := api.Exclusive
	if r.Command.Shared {
		mode = api.Shared
	}
	return &api.Answer{Acquire: &api.Grant{
		ID: r.Command.ID, Locks: r.Command.Locks, Mode: mode, Token: r.Result.Token,
		LeaseMs: r.Lease.Milliseconds(), TTLMs: r.Result.TTL.Milliseconds(), MaxHoldLeftMs: maxHoldLeftMs(r),
	}}
}

// renewRequest returns a renewal from whichever field of the call has it.
func renewRequest(c *api.Call) *api.RenewRequest {
	if c.Change != nil {
		return c.Change
	}
	return &api.RenewRequest{ID: c.Renew.ID}
}

func renewCommand(c *api.Call) fsm.Command {
	r := renewRequest(c)
	return fsm.Command{Op: fsm.OpRenew, ID: r.ID,
		Change: fsm.Change{Seq: valueOr(r.Seq, 0), TTL: millis.Duration(valueOr(r.TTLMs, 0)), Value: r.Value}}
}

func renewalReply(r *raft.Request) *api.Answer {
	return &api.Answer{Renew: &api.Renewal{
		Locks: r.Result.Locks, Token: r.Result.Token, Seq: r.Result.Seq,
		LeaseMs: r.Lease.Milliseconds(), TTLMs: r.Result.TTL.Milliseconds(), MaxHoldLeftMs: maxHoldLeftMs(r),
	}}
}

// maxHoldLeftMs counts from the same moment as the request's Lease.
func maxHoldLeftMs(r *raft.Request) *int64 {
	if r.Result.MaxHoldEnd == 0 {
		return nil
	}
	return new((r.Lease + r.Result.MaxHoldEnd - r.Result.Deadline).Milliseconds())
}

func ttlOrDefault(ms *int64) time.Duration {
	return cmp.Or(millis.Duration(valueOr(ms, 0)), api.DefaultTTL)
}
