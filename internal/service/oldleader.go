package service

import (
	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
)

// During a rolling upgrade the leader may run a release that knows format 1
// only. It refuses a whole batch that has a field which it does not know, and
// its replies lack ttl_ms and max_hold_left_ms.

func needsNewLeader(field string) *api.Error {
	return Invalid(field, "is not known to the leader, which runs an older release: upgrade every node, after which the cluster switches to format 2; see picket status")
}

func permitsField(c *api.Call) string {
	if c.Acquire.Permits != nil {
		return "permits"
	}
	return ""
}

func changedField(r *api.RenewRequest) string {
	switch {
	case r.TTLMs != nil:
		return "ttl_ms"
	case r.Value != nil:
		return "value"
	}
	return ""
}

// refuseNewCalls handles a leader's refusal of the whole batch as invalid. It
// refuses the calls that an old leader cannot decode, and reports whether there
// were any. The others were not applied, and are retried without them.
func (x *execution) refuseNewCalls() (refusedAny bool) {
	for _, c := range x.pending {
		if c.kind.newField == nil {
			continue
		}
		if field := c.kind.newField(&c.Call); field != "" {
			x.refuse(c, needsNewLeader(field))
			refusedAny = true
		}
	}
	return refusedAny
}

// completeGrant and completeRenewal fill in what an old leader leaves out. In
// format 1 a claim's TTL and maximum hold never change, so this node's copy of
// the claim has them right, however far it lags. Neither touches lease_ms, the
// only figure that safety depends on.

func completeGrant(state State, key *keys.Key, c *api.Call, a *api.Answer) {
	r, grant := c.Acquire, a.Acquire
	if grant.TTLMs != 0 {
		return
	}
	if r.Session != "" {
		grant.TTLMs = localSessionTTL(state, r.Session)
		return
	}
	// A retry gets the terms of the first acquire, which may not be its own.
	if claim := localHolder(state, key, r.ID); claim != nil {
		grant.TTLMs = claim.TTLMs
		if claim.MaxHoldLeftMs != nil {
			grant.MaxHoldLeftMs = new(max(*claim.MaxHoldLeftMs, grant.LeaseMs))
		}
		return
	}
	// The grant is too recent for this node to have. It is on the request's own
	// terms if its lease is what those give.
	ttl := ttlOrDefault(r.TTLMs).Milliseconds()
	lease := min(ttl, valueOr(r.MaxHoldMs, ttl))
	if grant.LeaseMs == lease || grant.LeaseMs > lease && r.WaitMs > 0 {
		grant.TTLMs = ttl
		if r.MaxHoldMs != nil {
			grant.MaxHoldLeftMs = new(grant.LeaseMs - lease + *r.MaxHoldMs)
		}
	}
}

func completeRenewal(state State, key *keys.Key, c *api.Call, a *api.Answer) {
	renewal := a.Renew
	if renewal.TTLMs != 0 {
		return
	}
	claim := localHolder(state, key, renewRequest(c).ID)
	if claim == nil {
		return
	}
	renewal.TTLMs = claim.TTLMs
	switch {
	case claim.MaxHoldLeftMs == nil:
	case renewal.LeaseMs < claim.TTLMs: // the maximum hold cut the lease short
		renewal.MaxHoldLeftMs = new(renewal.LeaseMs)
	default: // too long by as much as this node lags
		renewal.MaxHoldLeftMs = new(max(*claim.MaxHoldLeftMs, renewal.LeaseMs))
	}
}

// localHolder returns nil unless the claim holds in this node's state.
func localHolder(state State, key *keys.Key, id string) (holder *api.ClaimView) {
	state.Read(func(s *fsm.State) {
		if claim, err := s.Claim(id, fsmCaller(key)); err == nil && claim.State == api.ClaimHolding {
			holder = claim
		}
	})
	return holder
}

// localSessionTTL returns zero if this node does not have the session yet. It
// reads a page of one, which unlike State.Session does not copy the claims.
func localSessionTTL(state State, id string) (ttlMs int64) {
	// Ids are ASCII, so none sorts between justBefore and id.
	last := len(id) - 1
	justBefore := id[:last] + string([]byte{id[last] - 1, 0xFF})
	state.Read(func(s *fsm.State) {
		if page := s.Sessions(justBefore, 1); len(page.Sessions) == 1 && page.Sessions[0].ID == id {
			ttlMs = page.Sessions[0].TTLMs
		}
	})
	return ttlMs
}
