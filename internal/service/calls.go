package service

import (
	"cmp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/raft"
)

const defaultPageSize = 100

// kinds is the table of calls. Routes, authorization, retries, reply bodies and
// metrics all follow from it. The most frequent calls come first, because HTTP
// routes are matched in this order.
var kinds = []*Kind{
	{
		Name: "acquire", field: "Acquire", Route: "POST /v1/acquire", role: keys.Lock,
		locks:       func(c *api.Call) []string { return c.Acquire.Names() },
		id:          func(c *api.Call) *string { return &c.Acquire.ID },
		waitMs:      func(c *api.Call) *int64 { return &c.Acquire.WaitMs },
		setDefaults: dropSinglePermit,
		command:     acquireCommand,
		reply:       grantReply,
		leases:      func(a *api.Answer) []*int64 { return []*int64{&a.Acquire.LeaseMs, a.Acquire.MaxHoldLeftMs} },
		newField:    permitsField,
		complete:    completeGrant,
	},
	{
		Name: "release", field: "Release", Route: "POST /v1/release", role: keys.Lock,
		id:      func(c *api.Call) *string { return &c.Release.ID },
		command: func(c *api.Call) fsm.Command { return fsm.Command{Op: fsm.OpRelease, ID: c.Release.ID} },
		reply:   func(*raft.Request) *api.Answer { return &api.Answer{Release: &api.Released{Released: true}} },
	},
	{
		Name: "renew", field: "Renew", fullField: "Change", Route: "POST /v1/renew", role: keys.Lock,
		id:       func(c *api.Call) *string { return &renewRequest(c).ID },
		command:  renewCommand,
		reply:    renewalReply,
		leases:   func(a *api.Answer) []*int64 { return []*int64{&a.Renew.LeaseMs, a.Renew.MaxHoldLeftMs} },
		newField: func(c *api.Call) string { return changedField(renewRequest(c)) },
		complete: completeRenewal,
	},
	{
		Name: "validate", field: "Validate", Route: "GET /v1/validate", role: keys.Read, quick: true,
		locks: func(c *api.Call) []string { return []string{c.Validate.Lock} },
		read: fromState(func(s *fsm.State, _ *keys.Key, c *api.Call, a *api.Answer) {
			a.Validate, a.Error = s.Validate(c.Validate.Lock, c.Validate.Token)
		}),
	},
	{
		Name: "renew_session", field: "RenewSession", Route: "POST /v1/sessions/{id}/renew", role: keys.Lock,
		id:      func(c *api.Call) *string { return &c.RenewSession.ID },
		command: func(c *api.Call) fsm.Command { return fsm.Command{Op: fsm.OpRenewSession, ID: c.RenewSession.ID} },
		reply: func(r *raft.Request) *api.Answer {
			return &api.Answer{RenewSession: &api.SessionRenewal{LeaseMs: r.Lease.Milliseconds(), Claims: r.Result.Claims}}
		},
		leases: func(a *api.Answer) []*int64 { return []*int64{&a.RenewSession.LeaseMs} },
	},
	{
		Name: "open_session", field: "OpenSession", Route: "POST /v1/sessions", AllOptional: true, role: keys.Lock,
		id: func(c *api.Call) *string { return &c.OpenSession.ID },
		command: func(c *api.Call) fsm.Command {
			r := c.OpenSession
			return fsm.Command{Op: fsm.OpOpenSession, ID: r.ID, Label: r.Label, TTL: ttlOrDefault(r.TTLMs)}
		},
		reply: func(r *raft.Request) *api.Answer {
			return &api.Answer{OpenSession: &api.Session{ID: r.Command.ID, TTLMs: r.Result.TTL.Milliseconds(), LeaseMs: r.Lease.Milliseconds()}}
		},
		leases: func(a *api.Answer) []*int64 { return []*int64{&a.OpenSession.LeaseMs} },
	},
	{
		Name: "close_session", field: "CloseSession", Route: "DELETE /v1/sessions/{id}", role: keys.Lock,
		id:      func(c *api.Call) *string { return &c.CloseSession.ID },
		command: func(c *api.Call) fsm.Command { return fsm.Command{Op: fsm.OpCloseSession, ID: c.CloseSession.ID} },
		reply:   func(*raft.Request) *api.Answer { return &api.Answer{CloseSession: &api.Released{Released: true}} },
	},
	{
		Name: "claim", field: "Claim", Route: "GET /v1/claims/{id}", role: keys.Lock, quick: true,
		read: fromState(func(s *fsm.State, key *keys.Key, c *api.Call, a *api.Answer) {
			a.Claim, a.Error = s.Claim(c.Claim.ID, fsmCaller(key))
		}),
		newField: func(*api.Call) string { return "claim" },
	},
	{
		Name: "session", field: "Session", Route: "GET /v1/sessions/{id}", role: keys.Lock,
		read: fromState(func(s *fsm.State, key *keys.Key, c *api.Call, a *api.Answer) {
			a.Session, a.Error = s.Session(c.Session.ID, fsmCaller(key))
		}),
	},
	{
		Name: "sessions", field: "Sessions", Route: "GET /v1/sessions", role: keys.Admin, clusterWide: true,
		read: fromState(func(s *fsm.State, _ *keys.Key, c *api.Call, a *api.Answer) {
			a.Sessions = new(s.Sessions(c.Sessions.After, pageSize(c.Sessions.Limit)))
		}),
	},
	{
		Name: "lock", field: "Lock", Route: "GET /v1/lock", role: keys.Read,
		locks:  func(c *api.Call) []string { return []string{c.Lock.Name} },
		waitMs: func(c *api.Call) *int64 { return &c.Lock.WaitMs },
		watch:  func(c *api.Call) (string, uint64) { return c.Lock.Name, *c.Lock.After },
		read: fromState(func(s *fsm.State, _ *keys.Key, c *api.Call, a *api.Answer) {
			a.Lock = new(s.Lock(c.Lock.Name))
		}),
	},
	{
		Name: "locks", field: "Locks", Route: "GET /v1/locks", role: keys.Read,
		read: fromState(func(s *fsm.State, key *keys.Key, c *api.Call, a *api.Answer) {
			a.Locks = new(s.Locks(visiblePrefixes(key, c.Locks.Prefix), c.Locks.After, pageSize(c.Locks.Limit)))
		}),
	},
	{
		Name: "revoke", field: "Revoke", Route: "POST /v1/revoke", role: keys.Admin,
		locks:       func(c *api.Call) []string { return []string{c.Revoke.Lock} },
		id:          func(c *api.Call) *string { return &c.Revoke.ID },
		setDefaults: func(c *api.Call, from *Caller) { c.Revoke.By = cmp.Or(c.Revoke.By, from.host()) },
		command: func(c *api.Call) fsm.Command {
			r := c.Revoke
			return fsm.Command{Op: fsm.OpRevoke, ID: r.ID, Locks: []string{r.Lock}, Token: r.Token, Reason: r.Reason, By: r.By}
		},
		reply: func(*raft.Request) *api.Answer { return &api.Answer{Revoke: &api.Revoked{Revoked: true}} },
	},
	{
		Name: "events", field: "Events", Route: "GET /v1/events", role: keys.Read,
		read:     readEventPage,
		complete: completeEventPage,
	},
	{
		Name: "top", field: "Top", Route: "GET /v1/top", role: keys.Read,
		summary:  (*Service).readTop,
		newField: func(*api.Call) string { return "top" },
	},
}

// fromState makes a Kind's read from a function that fills in the answer. No
// entry applies while that runs, so it must be quick.
func fromState(fill func(*fsm.State, *keys.Key, *api.Call, *api.Answer)) func(State, *keys.Key, *api.Call) *api.Answer {
	return func(state State, key *keys.Key, c *api.Call) *api.Answer {
		a := new(api.Answer)
		state.Read(func(s *fsm.State) { fill(s, key, c, a) })
		return a
	}
}

func pageSize(limit *int64) int { return int(valueOr(limit, defaultPageSize)) }

func valueOr[T any](p *T, absent T) T {
	if p == nil {
		return absent
	}
	return *p
}
