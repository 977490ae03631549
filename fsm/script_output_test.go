package fsm_test

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

// field returns " name=value", or nothing for a zero value.
func field[T comparable](name string, value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprintf(" %s=%v", name, value)
}

func describe(r fsm.Result) string {
	switch {
	case r.Refusal != nil:
		return describeRefusal(r.Refusal)
	case r.Waiting:
		return "waits"
	case r.Deferred:
		return "deferred"
	}
	return "ok" + field("token", r.Token) + field("until", r.Deadline) + field("seq", r.Seq) + field("claims", strings.Join(r.Claims, ","))
}

func describeRefusal(err *api.Error) string {
	text := string(err.Code) + field("reason", err.Reason)
	if len(err.Cycle) > 1 {
		for _, step := range err.Cycle {
			text += fmt.Sprintf(" [%s%s waits for %s]", step.Label, field("owner", step.Owner), step.WaitsFor)
		}
	} else if err.Code != api.CodeEnded {
		text += ": " + err.Message
	}
	return text
}

func (s *script) show(name string) {
	view := s.state.Lock(name)
	if view.HolderCount+view.WaiterCount == 0 {
		s.say("free")
	}
	for _, h := range view.Holders {
		s.say("%s holds %s token=%d lease_ms=%d%s", h.Label, h.Mode, h.Token, h.LeaseMs, field("permits", h.Permits)+field("value", h.Value)+field("ended", h.Ended))
	}
	for _, w := range view.Waiters {
		s.say("%s waits %s wait_ms=%d%s", w.Label, w.Mode, w.WaitMs, field("permits", w.Permits)+field("priority", w.Priority))
	}
}

func (s *script) claim(id string) {
	v, refusal := s.state.Claim(id, fsm.Caller{})
	if refusal != nil {
		s.say("%s", describeRefusal(refusal))
		return
	}
	text := field("lock", v.Lock) + field("position", v.Position) + field("token", v.Token) +
		field("ttl_ms", v.TTLMs) + field("lease_ms", v.LeaseMs) + field("seq", v.Seq)
	if v.MaxHoldLeftMs != nil {
		text += fmt.Sprint(" max_hold_left_ms=", *v.MaxHoldLeftMs)
	}
	s.say("%s %s %s%s", v.State, v.Mode, strings.Join(v.Locks, ","), text)
}

func (s *script) validate(name, text string) {
	token, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		s.t.Fatal(err)
	}
	if validity, refusal := s.state.Validate(name, token); refusal != nil {
		s.say("%s", refusal.Code)
	} else {
		s.say("valid %s", validity.Mode)
	}
}

// events shows what has happened since it was last called.
func (s *script) events() {
	events, _ := s.state.Events(s.seen)
	for e := range events {
		text := field("token", e.Token) + field("permits", e.Permits) + field("reason", e.Reason) + field("session_reason", e.SessionReason) +
			field("waited_ms", e.WaitedMs) + field("held_ms", e.HeldMs) + field("min_hold_left_ms", e.MinHoldLeftMs)
		if r := e.Revocation; r != nil {
			text += field("why", r.Reason) + field("by", r.By) + field("key", r.Key)
		}
		s.say("%d %s %s %s%s", e.Revision, e.Label, e.Type, strings.Join(e.Locks, ","), text)
		s.seen = e.Revision
	}
}
