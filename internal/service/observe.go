package service

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
)

// What the service records for whoever is on call: the figures of GET /v1/top,
// and lines in the node's log.

// observeInterval is how long events gather before they are counted. The history
// must outlast it at the highest rate of events.
const observeInterval = 250 * time.Millisecond

// Observe keeps the figures of GET /v1/top current, and reports log lines that
// were left out, until ctx ends. Without it, top counts only the events that are
// still in the history when it is asked. On a node with a Redis front, it also
// keeps the Topology current, and ends the subscriptions of removed keys.
func (s *Service) Observe(ctx context.Context) {
	defer s.notices.flush(true)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	if s.redis.address != "" {
		watchers.Go(func() { s.trackTopology(ctx) })
		watchers.Go(func() { s.checkSubscribers(ctx) })
	}
	ticker := time.NewTicker(observeInterval)
	defer ticker.Stop()
	for term := s.node.Leader().Current; ; {
		select {
		case <-ticker.C:
			s.activity.CatchUp()
			s.notices.flush(false)
		case <-term.Done():
			term = s.node.Leader().Current
			s.activity.RestartRefusals()
		case <-ctx.Done():
			return
		}
	}
}

// readTop is the read of the top call.
func (s *Service) readTop(key *keys.Key, c *api.Call) *api.Answer {
	return &api.Answer{Top: s.activity.Top(key, c.Top)}
}

// observeAnswer records a call's answer, on each node that the call passed through.
func (s *Service) observeAnswer(caller *Caller, c *call, err *api.Error) {
	switch {
	case caller.key == nil:
	case err == nil:
		if c.Revoke != nil {
			s.logRevoke(caller, c.Revoke)
		}
	case err.Code == api.CodeUnavailable || err.Code == api.CodeOutcomeUnknown: // failures, not refusals
	default:
		s.logForbidden(caller, err)
		if s.node.Leader().Local {
			s.activity.Refused(caller.key.Name, refusedLocks(caller.key, c, err))
		}
	}
}

// refusedLocks returns the locks that a refusal counts against. A call that was
// not valid or not allowed counts only against its key.
func refusedLocks(key *keys.Key, c *call, err *api.Error) []string {
	if err.Lock != "" {
		return []string{err.Lock}
	}
	if c.kind == nil || c.kind.locks == nil || c.Check() != nil {
		return nil
	}
	locks := c.kind.locks(&c.Call)
	if slices.ContainsFunc(locks, func(name string) bool { return !key.Allows(name) }) {
		return nil
	}
	return locks
}

func (s *Service) logRevoke(caller *Caller, r *api.RevokeRequest) {
	s.notices.revokes.log("revoked a claim", append([]any{"lock", r.Lock, "token", r.Token, "by", r.By, "reason", r.Reason}, caller.logAttrs()...)...)
}

// logUnknownKey never logs what the caller presented: it may be a mistyped
// secret, or that of another cluster.
func (s *Service) logUnknownKey(caller *Caller) {
	why := "unknown"
	if caller.Secret == "" {
		why = "missing"
	}
	s.notices.unknownKeys.log("refused an API key", "cause", why, "from", caller.Address)
}

func (s *Service) logForbidden(caller *Caller, err *api.Error) {
	if err.Code == api.CodeForbidden {
		s.notices.forbidden.log("refused a call that its key may not make", append(caller.logAttrs(), "cause", err.Message)...)
	}
}

var memberChanges = map[MemberOp]string{AddMember: "added a member", RemoveMember: "removed a member", TransferLeadership: "transferred leadership"}

// logMemberTask records who changed the members, or tried to without the right.
func (s *Service) logMemberTask(caller *Caller, task MemberTask, err *api.Error) {
	switch change := memberChanges[task.Op]; {
	case change == "" || caller.key == nil:
	case err == nil:
		s.notices.members.log(change, append([]any{"member", task.Name}, caller.logAttrs()...)...)
	case err.Code == api.CodeOutcomeUnknown:
		s.notices.members.log("may have "+change, append([]any{"member", task.Name}, caller.logAttrs()...)...)
	default:
		s.logForbidden(caller, err)
	}
}

// RequireClusterAdmin is the caller's method of that name, and logs a refusal.
func (s *Service) RequireClusterAdmin(caller *Caller) *api.Error {
	err := caller.RequireClusterAdmin()
	if err != nil && caller.key != nil {
		s.logForbidden(caller, err)
	}
	return err
}

// logAttrs identifies an authenticated caller. For a forwarded call, the address
// is the follower's, whose own log has the client's.
func (c *Caller) logAttrs() []any {
	if c.Forwarded {
		return []any{"key", c.key.Name, "via", c.Address}
	}
	return []any{"key", c.key.Name, "from", c.Address}
}

// completeEventPage says where the history begins if an old leader does not.
// This node's own history begins at the same event, but for its lag.
func completeEventPage(state State, _ *keys.Key, _ *api.Call, a *api.Answer) {
	if a.Events.Begins == nil {
		state.Read(func(s *fsm.State) { a.Events.Begins = s.HistoryStart() })
	}
}
