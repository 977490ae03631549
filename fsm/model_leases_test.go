package fsm_test

import (
	"cmp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

func (m *model) renew(cmd fsm.Command) verdict {
	c, sess := m.live(cmd.ID), m.sessions[cmd.ID]
	switch {
	case c == nil && sess == nil:
		if v := m.over[cmd.ID].verdict; v.Code == api.CodeEnded {
			return v
		}
		return ended(api.ReasonUnknown)
	case sess != nil:
		return m.renewSession(cmd, sess)
	case !allowed(cmd.Caller, c.Caller.Key):
		return refused(api.CodeForbidden)
	case c.Session != "" && cmd.Change.TTL != 0:
		return refused(api.CodeInvalid)
	case c.token == 0:
		return refused(api.CodeBusy)
	case cmd.Change.Seq == c.lastSeq && cmd.Change.TTL != 0 && cmd.Change.TTL != c.TTL,
		cmd.Change.Seq == c.lastSeq && cmd.Change.Value != nil && *cmd.Change.Value != c.Value:
		return refused(api.CodeIDReused)
	case c.MaxHold > 0 && c.grantedAt+c.MaxHold <= m.now:
		m.end(c, api.ReasonMaxHold)
		return ended(api.ReasonMaxHold)
	}
	if change := cmd.Change; change.Seq > c.lastSeq {
		c.lastSeq, c.TTL = change.Seq, cmp.Or(change.TTL, c.TTL)
		if change.Value != nil {
			c.Value = *change.Value
			m.note(c, api.EventUpdated, "")
		}
	}
	if sess = m.sessions[c.Session]; sess != nil {
		sess.leaseEnd = m.now + sess.ttl
	}
	c.leaseEnd = max(c.leaseEnd, m.now+c.TTL)
	return m.granted(c)
}

func (m *model) renewSession(cmd fsm.Command, sess *modelSession) verdict {
	if !allowed(cmd.Caller, sess.key) {
		return refused(api.CodeForbidden)
	}
	sess.leaseEnd = m.now + sess.ttl
	v := verdict{Deadline: sess.leaseEnd}
	for _, c := range m.claimsOf(cmd.ID) {
		v.Claims = append(v.Claims, c.ID)
	}
	return v
}

func (m *model) claimsOf(session string) []*modelClaim {
	return m.where(func(c *modelClaim) bool { return c.Session == session && !c.lingers })
}

func (m *model) openSession(cmd fsm.Command) verdict {
	if end, ok := m.over[cmd.ID]; ok {
		return end.verdict
	}
	if m.sessions[cmd.ID] == nil {
		m.sessions[cmd.ID] = &modelSession{key: cmd.Caller.Key, ttl: cmd.TTL, leaseEnd: m.now + cmd.TTL}
	}
	sess := m.sessions[cmd.ID]
	if !allowed(cmd.Caller, sess.key) {
		return refused(api.CodeForbidden)
	}
	return verdict{Deadline: sess.leaseEnd, TTL: sess.ttl}
}

func (m *model) closeSession(cmd fsm.Command) verdict {
	sess := m.sessions[cmd.ID]
	if sess == nil {
		return m.releaseAgain(cmd.ID)
	}
	if !allowed(cmd.Caller, sess.key) {
		return refused(api.CodeForbidden)
	}
	m.endSession(cmd.ID, api.ReasonReleased)
	return verdict{}
}

func (m *model) endSession(id string, reason api.Reason) {
	for _, c := range m.claimsOf(id) {
		m.end(c, api.ReasonSessionEnded)
	}
	delete(m.sessions, id)
	m.remember(fsm.Command{ID: id}, ended(reason))
}
