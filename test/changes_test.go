package test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func (u user) change(r api.RenewRequest) (api.Renewal, error) {
	return ask(u, func(ctx context.Context, c *testcluster.Caller) (renewal api.Renewal, err error) {
		err = c.Do(ctx, http.MethodPost, "/v1/renew", r, &renewal)
		return renewal, err
	})
}

func (u user) inspect(id string) (api.ClaimView, error) {
	return ask(u, func(ctx context.Context, c *testcluster.Caller) (claim api.ClaimView, err error) {
		err = c.Do(ctx, http.MethodGet, "/v1/claims/"+id, nil, &claim)
		return claim, err
	})
}

// batch returns each call's outcome, in order: ok, or the code and the field.
func (u user) batch(calls ...string) string {
	u.t.Helper()
	outcomes := make([]string, len(calls))
	u.ok(u.do(func(ctx context.Context, c *testcluster.Caller) error {
		status, reply, err := c.Raw(ctx, http.MethodPost, "/v1/batch", []byte(`{"calls":[`+strings.Join(calls, ",")+`]}`))
		if err == nil && status != http.StatusOK {
			u.t.Fatalf("the batch got %d %s", status, reply)
		}
		for line := range bytes.Lines(reply) {
			var a api.Answer
			u.ok(json.Unmarshal(line, &a))
			if outcomes[a.Index] = "ok"; a.Error != nil {
				if indefinite(a.Error) {
					return a.Error
				}
				outcomes[a.Index] = string(a.Error.Code) + ":" + a.Error.Field
			}
		}
		return err
	}))
	return strings.Join(outcomes, " ")
}

func TestChangesAndClaims(t *testing.T) {
	t.Parallel()
	together(t, testcluster.Start(t, testcluster.Config{}).Nodes, map[string]func(user){
		"NewTTL": newTTL, "NewValue": newValue, "ConcurrentChanges": concurrentChanges, "SessionsClaim": sessionsClaim,
		"RepliesGiveTheRealTerms": repliesGiveTheRealTerms, "Permits": severalPermits, "BadCallFailsAlone": badCallFailsAlone,
	})
}

func newTTL(u user) {
	grant := u.hold("a", "A", terms{})
	longer, err := u.change(api.RenewRequest{ID: grant.ID, TTLMs: new(int64(10 * long))})
	if err != nil || longer.TTLMs != 10*long || longer.LeaseMs < 10*long || longer.Token != grant.Token || longer.Seq == 0 {
		u.t.Fatalf("got %+v, %v", longer, err)
	}
	shorter, err := u.change(api.RenewRequest{ID: grant.ID, TTLMs: new(int64(500))})
	if err != nil || shorter.TTLMs != 500 || shorter.LeaseMs < 9*long {
		u.t.Fatalf("a shorter TTL took back the deadline: %+v, %v", shorter, err)
	}
	late, err := u.change(api.RenewRequest{ID: grant.ID, TTLMs: new(int64(10 * long)), Seq: &longer.Seq})
	if err != nil || late.TTLMs != 500 || late.Seq != shorter.Seq {
		u.t.Fatalf("a late duplicate got %+v, %v", late, err)
	}
}

func newValue(u user) {
	grant := u.hold("a", "A", terms{Value: "old"})
	watched := make(chan api.LockView, 1)
	path := fmt.Sprintf("/v1/lock?name=%sa&after=%d&wait_ms=%d", u.prefix, u.view("a").Revision, long)
	go func() {
		view, _ := ask(u, func(ctx context.Context, c *testcluster.Caller) (view api.LockView, err error) {
			err = c.Do(ctx, http.MethodGet, path, nil, &view)
			return view, err
		})
		watched <- view
	}()
	for range 2 {
		_, err := u.change(api.RenewRequest{ID: grant.ID, Value: new("new"), Seq: new(uint64(7))})
		u.ok(err)
	}
	if holders := (<-watched).Holders; len(holders) != 1 || holders[0].Value != "new" || holders[0].Token != grant.Token {
		u.t.Fatalf("the watcher saw %+v", holders)
	}
	_, err := u.change(api.RenewRequest{ID: grant.ID, Value: new("other"), Seq: new(uint64(7))})
	u.refused(err, api.CodeIDReused)
	if events := u.history(); len(events) != 2 || events[1].Type != api.EventUpdated {
		u.t.Fatalf("the history is %+v", events)
	}
	if _, err = u.change(api.RenewRequest{ID: grant.ID, Value: new("")}); err != nil || u.view("a").Holders[0].Value != "" {
		u.t.Fatalf("the value was not cleared: %v", err)
	}
}

// Both changes read the same last number, and neither may be lost for that.
func concurrentChanges(u user) {
	grant := u.hold("a", "A", terms{})
	for round := range int64(10) {
		ttl, value := long+round, fmt.Sprint(round)
		var changing sync.WaitGroup
		for _, r := range []api.RenewRequest{{ID: grant.ID, TTLMs: &ttl}, {ID: grant.ID, Value: &value}} {
			changing.Go(func() {
				if _, err := u.change(r); err != nil {
					u.t.Error(err)
				}
			})
		}
		changing.Wait()
		if claim, err := u.inspect(grant.ID); err != nil || claim.TTLMs != ttl || u.view("a").Holders[0].Value != value {
			u.t.Fatalf("round %d left %+v, %v and %+v", round, claim, err, u.view("a").Holders)
		}
	}
}

func sessionsClaim(u user) {
	grant := u.hold("a", "A", terms{Session: u.session(2 * long), Value: "old"})
	_, err := u.change(api.RenewRequest{ID: grant.ID, TTLMs: new(int64(long)), Value: new("new")})
	if u.refused(err, api.CodeInvalid).Field != "ttl_ms" || u.view("a").Holders[0].Value != "old" {
		u.t.Fatalf("got %v, and the holders %+v", err, u.view("a").Holders)
	}
	if renewal, err := u.change(api.RenewRequest{ID: grant.ID, Value: new("new")}); err != nil || renewal.TTLMs != 2*long || grant.TTLMs != 2*long {
		u.t.Fatalf("got %+v, then %+v, %v", grant, renewal, err)
	}
}

func repliesGiveTheRealTerms(u user) {
	first := u.hold("a", "A", terms{MaxHoldMs: new(int64(3 * long))})
	if first.TTLMs != long || first.MaxHoldLeftMs == nil || *first.MaxHoldLeftMs-first.LeaseMs != 2*long {
		u.t.Fatalf("got %+v", first)
	}
	if again := u.hold("a", "A", terms{ID: first.ID, TTLMs: new(int64(500))}); again.TTLMs != long || again.MaxHoldLeftMs == nil {
		u.t.Fatalf("a retry with other terms got %+v", again)
	}
	if renewal, err := u.renew(first.ID); err != nil || renewal.TTLMs != long || renewal.MaxHoldLeftMs == nil || *renewal.MaxHoldLeftMs < 2*long {
		u.t.Fatalf("got %+v, %v", renewal, err)
	}
	if plain := u.hold("b", "B", terms{}); plain.MaxHoldLeftMs != nil {
		u.t.Fatalf("got %+v", plain)
	}
}

func severalPermits(u user) {
	taking := func(permits int64) terms { return terms{Mode: api.Shared, Limit: new(int64(4)), Permits: &permits} }
	first := u.hold("a", "A", taking(3))
	large := u.queue("a", "large", taking(2))
	small := u.queue("a", "small", taking(1))
	if view := u.view("a"); view.Holders[0].Permits != 3 || view.Waiters[0].Permits != 2 || view.Waiters[1].Permits != 0 {
		u.t.Fatalf("got %+v", view)
	}
	if claim, err := u.inspect(small.id); err != nil || claim.State != api.ClaimWaiting || claim.Position != 2 || claim.Lock != u.prefix+"a" {
		u.t.Fatalf("the second waiter is %+v, %v", claim, err)
	}
	u.release(first)
	u.granted(large, first)
	grant := u.granted(small, first)
	if claim, err := u.inspect(small.id); err != nil || claim.State != api.ClaimHolding || claim.Token != grant.Token || claim.Position != 0 {
		u.t.Fatalf("the holder is %+v, %v", claim, err)
	}
	_, err := u.inspect(first.ID)
	u.ended(err, api.ReasonReleased)
}

func badCallFailsAlone(u user) {
	renew := fmt.Sprintf(`{"renew":{"id":%q}}`, u.hold("a", "A", terms{}).ID)
	for range u.nodes {
		got := u.batch(`{"events":{"after":18446744073709551615}}`, renew, `{"acquire":{"lock":"\ud800"}}`, `{"acquire":{"ttl_ms":null,"lock":"b"}}`,
			`{"validate":{"lock":"a","token":-1}}`, `{"release":{"id":""}}`, `{"acquire":{"lock":"b","ttl_ms":1}}`, `{"claim":7}`, renew)
		if want := "invalid:after ok invalid:lock invalid:ttl_ms invalid:token invalid:id invalid:ttl_ms invalid:claim ok"; got != want {
			u.t.Fatalf("got  %s\nwant %s", got, want)
		}
	}
	wantInvalid(u.t, u.nodes[0], map[string][]string{
		"ttl":   {`POST /v1/batch {"calls":[` + renew + `,{"acquire":{"lock":"b","ttl":1}}]}`},
		"-":     {`POST /v1/batch {"calls":[{"-":{}}]}`},
		"calls": {`POST /v1/batch {"calls":[` + renew + `,{}]}`, `POST /v1/batch {"calls":[null]}`},
	})
}

// TestNewFieldsBeforeTheSwitch has one node of the last release, which leads
// first, and then follows.
func TestNewFieldsBeforeTheSwitch(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Config{Flags: []string{"--election-timeout", "1s"}})
	old, upgraded := c.Nodes[0], c.Nodes[1]
	old.Binary = testcluster.Released(t)
	for _, n := range c.Nodes {
		n.Start()
	}
	c.WaitReady()
	for _, leader := range []*testcluster.Node{old, c.Nodes[2]} {
		u := newUser(t, upgraded)
		u.prefix += leader.Name
		testcluster.Eventually(t, leader.Name+" to lead", func(ctx context.Context) error {
			return upgraded.Do(ctx, http.MethodPost, "/v1/leader", api.MemberRequest{Name: leader.Name}, nil)
		})
		session := u.session(2 * long)
		grant := u.hold("a", "A", terms{MaxHoldMs: new(int64(3 * long))})
		if grant.TTLMs != long || grant.MaxHoldLeftMs == nil || *grant.MaxHoldLeftMs < 2*long {
			t.Errorf("under %s: got %+v", leader.Name, grant)
		}
		testcluster.Eventually(t, "the follower to know the terms", func(context.Context) error {
			renewal, err := u.renew(grant.ID)
			again := u.hold("a", "A", terms{ID: grant.ID, TTLMs: new(int64(500))})
			inSession := u.hold(testcluster.NewID(), "S", terms{Session: session})
			if err != nil || renewal.TTLMs != long || renewal.MaxHoldLeftMs == nil || again.TTLMs != long || inSession.TTLMs != 2*long {
				return fmt.Errorf("got %+v, %+v and %+v (error: %w)", renewal, again, inSession, err)
			}
			return nil
		})

		renew := func(fields string) string { return fmt.Sprintf(`{"renew":{"id":%q%s}}`, grant.ID, fields) }
		take := func(permits int) string {
			return fmt.Sprintf(`{"acquire":{"lock":"pool","mode":"shared","limit":9,"permits":%d}}`, permits)
		}
		got := u.batch(renew(""), renew(`,"ttl_ms":900`), renew(`,"value":"v","seq":1`), take(2), take(1), fmt.Sprintf(`{"claim":{"id":%q}}`, grant.ID))
		want := "ok invalid:ttl_ms invalid:value invalid:permits ok " + map[bool]string{true: "invalid:claim", false: "ok"}[leader == old]
		if got != want {
			t.Errorf("under %s: got %s, want %s", leader.Name, got, want)
		}
		_, err := u.change(api.RenewRequest{ID: grant.ID, Value: new("v")})
		if message := u.refused(err, api.CodeInvalid).Message; !strings.Contains(message, "format 2") || !strings.Contains(message, "picket status") {
			t.Errorf("under %s: the refusal says %q", leader.Name, message)
		}
		var members api.Cluster
		u.ok(u.do(func(ctx context.Context, c *testcluster.Caller) error {
			return c.Do(ctx, http.MethodGet, "/v1/members", nil, &members)
		}))
		if members.Format != 1 {
			t.Errorf("under %s: got %+v", leader.Name, members)
		}
	}
}
