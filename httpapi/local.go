package httpapi

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/raft"
)

const defaultPageSize = 100

// runOnLeader is one attempt, on the leader. It leaves unanswered the calls that
// are to be tried again.
func (x *execution) runOnLeader(ctx context.Context, calls []*call) {
	done := make(chan *raft.Request, len(calls))
	open := make([]*raft.Request, len(calls))
	for i, c := range calls {
		open[i] = &raft.Request{Command: commandOf(&c.Call, x.r.key), Done: done, Tag: i}
	}
	x.server.node.Submit(open)
	watching := make([]bool, len(calls))
	var slow <-chan time.Time
	if x.r.forwarded() && x.waits.inUse > 0 {
		slow = time.After(acknowledgeTime)
	}
	for left := len(calls); left > 0; {
		if len(done) == 0 {
			x.out.flush()
		}
		select {
		case req := <-done:
			c := calls[req.Tag]
			if l := c.Lock; l != nil && l.WaitMs > 0 && req.Err == nil && !watching[req.Tag] {
				watching[req.Tag] = true
				req.Watch(l.Name, *l.After, ms(l.WaitMs))
				continue
			}
			x.answerFromLog(c, req)
			open[req.Tag] = nil
			left--
		case <-slow:
			x.out.acknowledge()
		case <-ctx.Done():
			for i, req := range open {
				if req != nil {
					req.Abandon()
					calls[i].mayHaveApplied = true
				}
			}
			return
		}
	}
}

func (x *execution) answerFromLog(c *call, req *raft.Request) {
	switch refused := req.Result.Refusal; {
	case errors.Is(req.Err, raft.ErrOverloaded):
		x.answer(c, &api.Answer{Error: overloaded(req.Err.Error())})
	case req.Err != nil:
		c.mayHaveApplied = c.mayHaveApplied || !errors.Is(req.Err, raft.ErrNotApplied)
	case refused != nil && refused.Code == api.CodeDeadlock:
		x.answer(c, &api.Answer{Error: visibleDeadlock(x.r.key, refused)})
	case refused != nil:
		x.answer(c, &api.Answer{Error: refused})
	case req.Command.Op == 0:
		x.answer(c, x.read(&c.Call))
	default:
		x.answer(c, answerOf(req))
	}
}

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func valueOr[T any](p *T, absent T) T {
	if p == nil {
		return absent
	}
	return *p
}

// commandOf returns no Op for a read.
func commandOf(c *api.Call, key *keys.Key) fsm.Command {
	cmd := fsm.Command{Caller: callerOf(key)}
	switch {
	case c.Acquire != nil:
		r := c.Acquire
		cmd.Op, cmd.ID, cmd.Locks = fsm.OpAcquire, r.ID, r.Names()
		cmd.Session, cmd.Owner, cmd.Label, cmd.Value = r.Session, r.Owner, r.Label, r.Value
		cmd.Shared, cmd.Limit, cmd.Priority = r.Mode == api.Shared, int32(valueOr(r.Limit, 0)), int32(r.Priority)
		cmd.Wait, cmd.MinHold, cmd.MaxHold = ms(r.WaitMs), ms(r.MinHoldMs), ms(valueOr(r.MaxHoldMs, 0))
		if r.Session == "" {
			cmd.TTL = cmp.Or(ms(valueOr(r.TTLMs, 0)), api.DefaultTTL)
		}
	case c.Release != nil:
		cmd.Op, cmd.ID = fsm.OpRelease, c.Release.ID
	case c.Renew != nil:
		cmd.Op, cmd.ID = fsm.OpRenew, c.Renew.ID
	case c.Revoke != nil:
		r := c.Revoke
		cmd.Op, cmd.ID, cmd.Locks, cmd.Token, cmd.Reason, cmd.By = fsm.OpRevoke, r.ID, []string{r.Lock}, r.Token, r.Reason, r.By
	case c.OpenSession != nil:
		r := c.OpenSession
		cmd.Op, cmd.ID, cmd.Label, cmd.TTL = fsm.OpOpenSession, r.ID, r.Label, cmp.Or(ms(valueOr(r.TTLMs, 0)), api.DefaultTTL)
	case c.RenewSession != nil:
		cmd.Op, cmd.ID = fsm.OpRenewSession, c.RenewSession.ID
	case c.CloseSession != nil:
		cmd.Op, cmd.ID = fsm.OpCloseSession, c.CloseSession.ID
	}
	return cmd
}

// answerOf words a command that was done.
func answerOf(req *raft.Request) *api.Answer {
	cmd, result, leaseMs := &req.Command, &req.Result, req.Lease.Milliseconds()
	switch cmd.Op {
	case fsm.OpAcquire:
		mode := api.Exclusive
		if cmd.Shared {
			mode = api.Shared
		}
		return &api.Answer{Acquire: &api.Grant{ID: cmd.ID, Locks: cmd.Locks, Mode: mode, Token: result.Token, LeaseMs: leaseMs}}
	case fsm.OpRelease:
		return &api.Answer{Release: &api.Released{Released: true}}
	case fsm.OpRenew:
		return &api.Answer{Renew: &api.Renewal{Locks: result.Locks, Token: result.Token, LeaseMs: leaseMs}}
	case fsm.OpRevoke:
		return &api.Answer{Revoke: &api.Revoked{Revoked: true}}
	case fsm.OpOpenSession:
		return &api.Answer{OpenSession: &api.Session{ID: cmd.ID, TTLMs: result.TTL.Milliseconds(), LeaseMs: leaseMs}}
	case fsm.OpRenewSession:
		return &api.Answer{RenewSession: &api.SessionRenewal{LeaseMs: leaseMs, Claims: result.Claims}}
	default:
		return &api.Answer{CloseSession: &api.Released{Released: true}}
	}
}

// read answers from this node's state, which a commit has just shown to be current.
func (x *execution) read(c *api.Call) *api.Answer {
	a, key := new(api.Answer), x.r.key
	if c.Events != nil {
		a.Events, a.Error = x.eventPage(c.Events)
		return a
	}
	x.server.node.Read(func(s *fsm.State) {
		switch {
		case c.Validate != nil:
			a.Validate, a.Error = s.Validate(c.Validate.Lock, c.Validate.Token)
		case c.Session != nil:
			a.Session, a.Error = s.Session(c.Session.ID, callerOf(key))
		case c.Sessions != nil:
			a.Sessions = new(s.Sessions(c.Sessions.After, pageSize(c.Sessions.Limit)))
		case c.Lock != nil:
			a.Lock = new(s.Lock(c.Lock.Name))
		case c.Locks != nil:
			a.Locks = new(s.Locks(visiblePrefixes(key, c.Locks.Prefix), c.Locks.After, pageSize(c.Locks.Limit)))
		}
	})
	return a
}

func pageSize(limit *int64) int { return int(valueOr(limit, defaultPageSize)) }

func (x *execution) eventPage(r *api.EventsRequest) (*api.EventPage, *api.Error) {
	after := valueOr(r.After, 0)
	page, _, err := x.server.readEvents(x.r.key, r.Prefix, after, pageSize(r.Limit))
	if err == nil && after > page.Revision {
		return nil, refusal(api.CodeTooOld, "after is %d, but the latest revision is %d: it comes from another cluster; start again without it", after, page.Revision)
	}
	return page, err
}

// readEvents returns a page of this node's history, and a channel that closes
// when there is more. It holds the state still only to begin.
func (s *Server) readEvents(key *keys.Key, prefix string, after uint64, limit int) (*api.EventPage, <-chan struct{}, *api.Error) {
	page := &api.EventPage{Events: []api.Event{}, Next: after}
	var events iter.Seq[api.Event]
	var complete bool
	more := s.node.Read(func(state *fsm.State) {
		events, complete = state.Events(after)
		page.Revision = state.Revision()
	})
	if !complete && after > 0 {
		return nil, nil, refusal(api.CodeTooOld, "the history no longer reaches back to revision %d; read the locks afresh, and go on from the present", after)
	}
	for e := range events {
		if len(page.Events) == limit {
			break
		}
		if page.Next = e.Revision; visibleEvent(key, prefix, &e) {
			page.Events = append(page.Events, e)
		}
	}
	return page, more, nil
}
