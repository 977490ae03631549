package fsm_test

import (
	"maps"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

const placeKept = 5 * time.Second

func refused(code api.Code) verdict { return verdict{Code: code} }

func ended(reason api.Reason) verdict { return verdict{Code: api.CodeEnded, Reason: reason} }

func allowed(caller fsm.Caller, maker string) bool { return caller.Admin || caller.Key == maker }

// apply predicts an entry's results. The rules leave two things open, which it
// takes from got: the value of each token, and the order of grants that are
// possible at the same moment.
func (m *model) apply(e *fsm.Entry, got fsm.Output) []verdict {
	m.settled, m.events = nil, nil
	m.grants = slices.DeleteFunc(slices.Clone(got.Settled), func(s fsm.Settlement) bool { return s.Refusal != nil })
	m.now = max(m.now, e.Time)
	if e.Open && (e.Format == 2 || e.Term == 1) {
		m.lastToken = max(m.lastToken, e.TokenFloor)
	}
	if e.Open {
		for _, c := range m.claims {
			m.disconnect(c)
		}
	}
	want := make([]verdict, len(e.Commands))
	for i, cmd := range e.Commands {
		if runsFirst(cmd) {
			want[i] = m.renew(cmd)
		}
	}
	m.expire()
	m.grantWaiters()
	for i, cmd := range e.Commands {
		if !runsFirst(cmd) {
			want[i] = m.run(cmd, got.Results[i].Token)
			m.grantWaiters()
		}
	}
	return want
}

func runsFirst(cmd fsm.Command) bool {
	return cmd.Op == fsm.OpRenewSession || (cmd.Op == fsm.OpRenew && cmd.Change.Value == nil)
}

func (m *model) run(cmd fsm.Command, token uint64) verdict {
	switch cmd.Op {
	case fsm.OpAcquire:
		return m.acquire(cmd, token)
	case fsm.OpRelease:
		return m.release(cmd)
	case fsm.OpRenew:
		return m.renew(cmd)
	case fsm.OpRevoke:
		return m.revoke(cmd)
	case fsm.OpOpenSession:
		return m.openSession(cmd)
	case fsm.OpCloseSession:
		return m.closeSession(cmd)
	default:
		if c := m.live(cmd.ID); c != nil {
			m.disconnect(c)
		}
		return verdict{}
	}
}

func (m *model) acquire(cmd fsm.Command, token uint64) verdict {
	if c := m.live(cmd.ID); c != nil {
		return m.repeat(c, cmd)
	}
	if end, ok := m.over[cmd.ID]; ok {
		if end.first.ID != "" && !sameRequest(end.first, cmd) {
			return refused(api.CodeIDReused)
		}
		return end.verdict
	}
	if cmd.Session != "" {
		sess := m.sessions[cmd.Session]
		if sess == nil {
			return m.remember(cmd, ended(api.ReasonSessionEnded))
		}
		if !allowed(cmd.Caller, sess.key) {
			return refused(api.CodeForbidden)
		}
		cmd.Caller.Key = sess.key
	}
	c := &modelClaim{Command: cmd, waitEnd: m.now + cmd.Wait}
	m.claims = append(m.claims, c)
	code := m.admit(c, token)
	switch {
	case code != "":
		m.drop(c)
		return m.remember(cmd, refused(code))
	case c.token == 0:
		m.note(c, api.EventQueued, "")
		return verdict{Waiting: true}
	}
	m.grant(c, c.token)
	return m.granted(c)
}

// admit gives a new claim its token, leaves it waiting, or returns a refusal.
func (m *model) admit(c *modelClaim, token uint64) api.Code {
	mine := func(holding bool) []*modelClaim {
		return m.where(func(o *modelClaim) bool { return o != c && sameOwner(o, c) && (o.token != 0) == holding })
	}
	if held := slices.DeleteFunc(mine(true), func(o *modelClaim) bool { return !overlap(o, c) }); len(held) > 0 {
		return m.reenter(c, held)
	}
	free, waits := m.grantable(c), mine(false)
	switch {
	case !free && c.Wait == 0:
		return api.CodeBusy
	case len(waits) > 0 && (!free || overlap(waits[0], c)):
		return api.CodeDeadlock
	case free:
		c.token = m.lastToken + 1
	}
	if m.hasCycle() {
		return api.CodeDeadlock
	}
	if free {
		c.token = m.newToken(c, token)
	}
	return ""
}

func (m *model) reenter(c *modelClaim, held []*modelClaim) api.Code {
	otherSet := slices.ContainsFunc(held, func(o *modelClaim) bool { return !sameSet(o.Locks, c.Locks) })
	upgrade := !c.Shared && !slices.ContainsFunc(held, func(o *modelClaim) bool { return !o.Shared })
	morePermits := !slices.ContainsFunc(held, func(o *modelClaim) bool { return max(o.Permits, 1) >= c.Permits })
	if otherSet || upgrade || morePermits {
		return api.CodeDeadlock
	}
	c.token = held[0].token
	if slices.ContainsFunc(c.Locks, func(lock string) bool { return !compatible(m.holders(lock)) }) {
		return api.CodeBusy
	}
	return ""
}

func sameRequest(a, b fsm.Command) bool {
	return sameSet(a.Locks, b.Locks) && a.Shared == b.Shared && a.Session == b.Session && a.Token == b.Token &&
		max(a.Permits, 1) == max(b.Permits, 1)
}

func (m *model) repeat(c *modelClaim, cmd fsm.Command) verdict {
	switch {
	case !allowed(cmd.Caller, c.Caller.Key):
		return refused(api.CodeForbidden)
	case !sameRequest(c.Command, cmd):
		return refused(api.CodeIDReused)
	}
	c.waitEnd, c.gone = max(c.waitEnd, m.now+cmd.Wait), false
	if m.grantWaiters(); c.token == 0 {
		return verdict{Waiting: true}
	}
	return m.granted(c)
}

func (m *model) grantWaiters() {
	for len(m.grants) > 0 {
		c := m.live(m.grants[0].ID)
		if c == nil || !m.grantable(c) {
			break
		}
		m.grant(c, m.newToken(c, m.grants[0].Token))
		m.settle(c, m.granted(c))
		m.grants = m.grants[1:]
	}
	m.checkNobodyLeftWaiting()
}

func (m *model) newToken(c *modelClaim, token uint64) uint64 {
	if token <= m.lastToken {
		m.fail("%s must be granted a token above %d, but got %d", c.ID, m.lastToken, token)
	}
	m.lastToken = token
	return token
}

func (m *model) grant(c *modelClaim, token uint64) {
	c.token, c.grantedAt, c.leaseEnd = token, m.now, m.now+c.TTL
	m.note(c, api.EventGranted, "")
}

func (m *model) granted(c *modelClaim) verdict {
	v := verdict{Token: c.token, Deadline: m.leaseEnd(c), TTL: c.TTL, Seq: c.lastSeq}
	if c.Session != "" {
		v.TTL = m.sessions[c.Session].ttl
	}
	if c.MaxHold > 0 {
		v.MaxHoldEnd = c.grantedAt + c.MaxHold
	}
	return v
}

func (m *model) disconnect(c *modelClaim) {
	if c.token == 0 && c.Session == "" && !c.gone {
		c.gone, c.goneSince = true, m.now
	}
}

func (m *model) expire() {
	for _, id := range slices.Sorted(maps.Keys(m.sessions)) {
		if m.sessions[id].leaseEnd <= m.now {
			m.endSession(id, api.ReasonExpired)
		}
	}
	for _, c := range slices.Clone(m.claims) {
		switch {
		case c.token == 0 && c.gone && c.goneSince+placeKept <= m.now && c.goneSince+placeKept < c.waitEnd:
			m.end(c, api.ReasonAbandoned)
		case c.token == 0 && c.waitEnd <= m.now:
			m.settle(c, m.remember(c.Command, refused(api.CodeBusy)))
			m.note(c, api.EventLeft, api.ReasonExpired)
			m.drop(c)
		case c.token == 0 || m.leaseEnd(c) > m.now:
		case c.lingers:
			m.end(c, "")
		case c.MaxHold > 0 && c.grantedAt+c.MaxHold <= c.leaseEnd:
			m.end(c, api.ReasonMaxHold)
		default:
			m.end(c, api.ReasonExpired)
		}
	}
}

func (m *model) end(c *modelClaim, reason api.Reason) {
	switch {
	case c.lingers:
		m.note(c, api.EventFreed, reason)
	case c.token == 0:
		m.settle(c, m.remember(c.Command, ended(reason)))
		m.note(c, api.EventLeft, reason)
	default:
		m.remember(c.Command, ended(reason))
		m.note(c, api.EventEnded, reason)
		if c.lingers = m.now < c.grantedAt+c.MinHold && reason != api.ReasonRevoked; c.lingers {
			return
		}
	}
	m.drop(c)
}

func (m *model) drop(c *modelClaim) {
	m.claims = m.where(func(other *modelClaim) bool { return other != c })
}

func (m *model) remember(cmd fsm.Command, v verdict) verdict {
	m.over[cmd.ID] = modelEnding{cmd, v, m.now}
	return v
}

func (m *model) settle(c *modelClaim, v verdict) {
	v.ID = c.ID
	m.settled = append(m.settled, v)
}

func (m *model) note(c *modelClaim, kind api.EventType, reason api.Reason) {
	m.events = append(m.events, modelEvent{c.Label, kind, c.token, reason, c.shownPermits()})
}

func (m *model) release(cmd fsm.Command) verdict {
	c := m.live(cmd.ID)
	if c == nil {
		return m.releaseAgain(cmd.ID)
	}
	if !allowed(cmd.Caller, c.Caller.Key) {
		return refused(api.CodeForbidden)
	}
	m.end(c, api.ReasonReleased)
	return verdict{}
}

// releaseAgain answers the release of a claim or a session that is not live.
func (m *model) releaseAgain(id string) verdict {
	if _, ok := m.over[id]; !ok {
		m.over[id] = modelEnding{verdict: ended(api.ReasonUnknown), at: m.now}
	}
	if v := m.over[id].verdict; v.Code == api.CodeEnded && v.Reason != api.ReasonReleased {
		return v
	}
	return verdict{}
}

func (m *model) revoke(cmd fsm.Command) verdict {
	if end, ok := m.over[cmd.ID]; ok {
		if !sameRequest(end.first, cmd) {
			return refused(api.CodeIDReused)
		}
		return end.verdict
	}
	result := refused(api.CodeStaleToken)
	for _, c := range m.holders(cmd.Locks[0]) {
		if c.token == cmd.Token {
			m.end(c, api.ReasonRevoked)
			result = verdict{}
		}
	}
	return m.remember(cmd, result)
}
