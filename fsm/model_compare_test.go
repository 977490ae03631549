package fsm_test

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

// TestAgreesWithModel drives random mixes of every lock kind through fsm and
// the model, and compares each result, view and event.
func TestAgreesWithModel(t *testing.T) {
	met := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		p := pair{t: t, state: fsm.New(), model: newModel(t.Fatalf), met: met}
		newTraffic(t).run(p.step)
		stats := p.state.Stats()
		if _, due := p.state.NextDeadline(); due || stats.Locks+stats.Holders+stats.Waiters+stats.Sessions > 0 {
			t.Fatalf("state is left after everything has ended: %+v", stats)
		}
	})
	// Traffic that never met a rule would agree with any model.
	for _, want := range []string{
		"busy", "deadlock", "id_reused", "stale_token", "forbidden", "hand-over", "cycle of 2", "cycle of 3", "freed",
		"ended released", "ended expired", "ended revoked", "ended max_hold", "ended session_ended", "left abandoned", "left expired",
		"updated", "invalid", "late change", "seq reused", "deadline kept", "hand-over of permits",
	} {
		if !t.Failed() && met[want] == 0 {
			t.Errorf("the traffic never met %q, only %v", want, met)
		}
	}
	t.Log(met)
}

// pair is fsm and the model, given the same entries.
type pair struct {
	t     *rapid.T
	state *fsm.State
	model *model
	met   map[string]int
}

func (p *pair) step(e *fsm.Entry) fsm.Output {
	if e.Open && e.Term == 1 {
		p.model.holdOff, p.model.lastToken = e.HoldOff, uint64(e.Wall)
	}
	revision := p.state.Revision()
	out := p.state.Apply(e.Term, e)
	if err := p.state.Check(); err != nil {
		p.t.Fatal(err)
	}
	for i, want := range p.model.apply(e, out) {
		p.same("the result for "+e.Commands[i].ID, p.verdict("", out.Results[i]), want)
		switch change := e.Commands[i].Change; {
		case change.Seq == 0:
		case want.Code == api.CodeIDReused:
			p.met["seq reused"]++
		case want.Seq > change.Seq:
			p.met["late change"]++
		case want.Deadline > e.Time+want.TTL:
			p.met["deadline kept"]++
		}
	}
	p.compareSettled(out.Settled)
	p.compareEvents(revision)
	p.compareViews()
	p.compareClaims()
	p.model.checkPromises()
	return out
}

func (p *pair) same(what string, got, want any) {
	if !reflect.DeepEqual(got, want) {
		p.t.Fatalf("%s:\n  fsm:   %+v\n  model: %+v", what, got, want)
	}
}

func (p *pair) verdict(id string, r fsm.Result) verdict {
	v := verdict{ID: id, Waiting: r.Waiting, Token: r.Token, Deadline: r.Deadline, Claims: append([]string(nil), r.Claims...)}
	v.TTL, v.MaxHoldEnd, v.Seq = r.TTL, r.MaxHoldEnd, r.Seq
	if r.Refusal != nil {
		v.Code, v.Reason = r.Refusal.Code, r.Refusal.Reason
		p.met[string(v.Code)]++
		if n := len(r.Refusal.Cycle); n > 0 {
			p.met[fmt.Sprint("cycle of ", n)]++
		}
	}
	return v
}

func (p *pair) compareSettled(settled []fsm.Settlement) {
	var got []verdict
	for _, s := range settled {
		got = append(got, p.verdict(s.ID, s.Result))
		if s.Token != 0 {
			p.met["hand-over"]++
		}
	}
	byID := func(a, b verdict) int { return cmp.Compare(a.ID, b.ID) }
	slices.SortFunc(got, byID)
	slices.SortFunc(p.model.settled, byID)
	p.same("the waits that ended", got, p.model.settled)
}

// compareEvents holds each claim's events to their order, but not those of
// different claims.
func (p *pair) compareEvents(after uint64) {
	var got []modelEvent
	var touched []string
	events, _ := p.state.Events(after)
	for e := range events {
		got, touched = append(got, modelEvent{e.Label, e.Type, e.Token, e.Reason, e.Permits}), append(touched, e.Locks...)
		p.same("an event's revision", e.Revision, after+uint64(len(got)))
		if e.Type == api.EventGranted && e.Permits > 0 && e.WaitedMs > 0 {
			p.met["hand-over of permits"]++
		}
		p.met[strings.TrimSpace(string(e.Type)+" "+string(e.Reason))]++
	}
	byLabel := func(a, b modelEvent) int { return cmp.Compare(a.Label, b.Label) }
	slices.SortStableFunc(got, byLabel)
	slices.SortStableFunc(p.model.events, byLabel)
	p.same("the events", got, p.model.events)
	for _, lock := range lockNames {
		p.same("whether "+lock+" changed", p.state.ChangedSince(lock, after), slices.Contains(touched, lock))
	}
}

func (p *pair) compareViews() {
	var busy, listed []string
	for _, lock := range lockNames {
		view := p.state.Lock(lock)
		p.compareHolders(lock, view.Holders)
		want := []api.Waiter{}
		for _, c := range p.model.queue(lock) {
			want = append(want, api.Waiter{
				Mode: modeOf(c.Shared), Label: c.Label, Owner: c.Owner, Key: c.Caller.Key, Limit: int64(c.Limit),
				Priority: int64(c.Priority), WaitMs: (c.waitEnd - p.model.now).Milliseconds(), Permits: c.shownPermits(),
			})
		}
		for i := range view.Waiters {
			view.Waiters[i].Since = time.Time{}
		}
		p.same("the queue of "+lock, view.Waiters, want)
		if len(view.Holders)+len(view.Waiters) > 0 {
			busy = append(busy, lock)
		}
	}
	for _, view := range p.state.Locks([]string{""}, "", 100).Locks {
		listed = append(listed, view.Name)
	}
	p.same("the locks that have state", listed, busy)
	p.same("the number of sessions", p.state.Stats().Sessions, len(p.model.sessions))
}

func (p *pair) compareHolders(lock string, got []api.Holder) {
	m, want, valid := p.model, []api.Holder{}, map[uint64]api.Mode{}
	for _, c := range m.holders(lock) {
		h := api.Holder{
			Token: c.token, Mode: modeOf(c.Shared), Label: c.Label, Owner: c.Owner, Key: c.Caller.Key, Limit: int64(c.Limit),
			LeaseMs: (m.leaseEnd(c) - m.now).Milliseconds(), Ended: c.lingers, Permits: c.shownPermits(),
		}
		if !c.lingers {
			h.Value = c.Value
			if valid[c.token] != api.Exclusive {
				valid[c.token] = h.Mode
			}
		}
		want = append(want, h)
	}
	for i := range got {
		got[i].Since = time.Time{}
	}
	byLabel := func(a, b api.Holder) int { return cmp.Compare(a.Label, b.Label) }
	slices.SortFunc(got, byLabel)
	slices.SortFunc(want, byLabel)
	p.same("the holders of "+lock, got, want)

	for token := m.lastToken - 4; token <= m.lastToken+1; token++ {
		var mode api.Mode
		if validity, refusal := p.state.Validate(lock, token); refusal == nil {
			mode = validity.Mode
		}
		p.same("the mode in which a token validates on "+lock, mode, valid[token])
	}
}

func (p *pair) compareClaims() {
	m := p.model
	for _, c := range m.claims {
		got, refusal := p.state.Claim(c.ID, fsm.Caller{Admin: true})
		p.same("whether "+c.ID+" has ended", refusal != nil, c.lingers)
		if c.lingers {
			continue
		}
		want := &api.ClaimView{Locks: c.Locks, Mode: modeOf(c.Shared), State: api.ClaimWaiting}
		if c.token == 0 { // fsm may name any of the waiter's locks
			want.Lock, want.Position = got.Lock, len(m.ahead(c, got.Lock))+1
		} else {
			v := m.granted(c)
			want.State, want.Token, want.Seq = api.ClaimHolding, v.Token, v.Seq
			want.TTLMs, want.LeaseMs = v.TTL.Milliseconds(), (v.Deadline - m.now).Milliseconds()
			if c.MaxHold > 0 {
				want.MaxHoldLeftMs = new((v.MaxHoldEnd - m.now).Milliseconds())
			}
		}
		p.same("the claim "+c.ID, got, want)
	}
}

func modeOf(shared bool) api.Mode {
	if shared {
		return api.Shared
	}
	return api.Exclusive
}
