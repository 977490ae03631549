package faults

import (
	"context"
	"net/http/httptrace"
	"sync"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// insist repeats a call at the given nodes in turn until its answer is definite.
func insist(t *testing.T, at []*testcluster.Caller, call api.Call) (answer *api.Answer) {
	t.Helper()
	turn := 0
	testcluster.Eventually(t, "an answer to "+compact(call), func(ctx context.Context) (err error) {
		turn++
		if answer, err = callRoute(ctx, at[turn%len(at)], call); err == nil && !definite(answer) {
			return answer.Error
		}
		return err
	})
	return answer
}

func callersOf(some nodes) (callers []*testcluster.Caller) {
	for _, n := range some {
		callers = append(callers, n.Caller)
	}
	return callers
}

func claimOn(lock string, ttl, wait time.Duration) *api.AcquireRequest {
	return identified(api.AcquireRequest{Lock: lock, TTLMs: new(ttl.Milliseconds()), WaitMs: wait.Milliseconds()})
}

func mustGrant(t *testing.T, at []*testcluster.Caller, request *api.AcquireRequest) *api.Grant {
	t.Helper()
	answer := insist(t, at, api.Call{Acquire: request})
	if answer.Acquire == nil {
		t.Fatalf("acquire %s: %v", request.Lock, answer.Error)
	}
	return answer.Acquire
}

// leaveWith returns once a call lies in the socket of a paused node. The result
// waits for the answer, which is nil if there was none.
func leaveWith(ctx context.Context, t *testing.T, paused *testcluster.Node, call api.Call) func() *api.Answer {
	t.Helper()
	written, answered := make(chan struct{}), make(chan *api.Answer, 1)
	wrote := sync.OnceFunc(func() { close(written) })
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { wrote() }})
	go func() {
		answer, _ := callRoute(ctx, paused.Caller, call)
		answered <- answer
	}()
	select {
	case <-written:
	case <-answered:
		t.Fatalf("could not send %s to %s", compact(call), paused.Name)
	}
	return func() *api.Answer { return <-answered }
}

func TestDeposedLeader(t *testing.T) {
	t.Parallel()
	const ttl = 4 * time.Second
	c := testcluster.Start(t, testcluster.Config{})
	old := c.Leader()
	others := callersOf(c.Others(old))
	before := mustGrant(t, others, claimOn("moves", time.Hour, 0))
	kept := mustGrant(t, others, claimOn("kept", ttl, 0))
	renew := func() {
		t.Helper()
		if a := insist(t, others, api.Call{Renew: &api.IDRequest{ID: kept.ID}}); a.Renew == nil || a.Renew.Token != kept.Token {
			t.Fatalf("renewal of token %d: %s", kept.Token, compact(a))
		}
	}

	old.Pause()
	for paused := time.Now(); time.Since(paused) < 2*ttl; time.Sleep(ttl / 20) {
		renew()
	}
	insist(t, others, api.Call{Release: &api.IDRequest{ID: before.ID}})
	after := mustGrant(t, others, claimOn("moves", time.Hour, 0))
	mustGrant(t, others, claimOn("was free", time.Hour, 0))
	renew()

	// By what the old leader remembers, each of these has another answer.
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	defer cancel()
	questions := []struct {
		call api.Call
		want api.Code
	}{
		{api.Call{Validate: &api.ValidateRequest{Lock: "moves", Token: before.Token}}, api.CodeStaleToken},
		{api.Call{Validate: &api.ValidateRequest{Lock: "moves", Token: after.Token}}, ""},
		{api.Call{Renew: &api.IDRequest{ID: before.ID}}, api.CodeEnded},
		{api.Call{Acquire: claimOn("was free", time.Hour, 0)}, api.CodeBusy},
		{api.Call{Acquire: claimOn("kept", time.Hour, 0)}, api.CodeBusy},
	}
	var answers []func() *api.Answer
	for _, q := range questions {
		answers = append(answers, leaveWith(ctx, t, old, q.call))
	}
	old.Resume()
	renew()
	for i, q := range questions {
		answer := answers[i]()
		if answer == nil || !definite(answer) {
			answer = insist(t, []*testcluster.Caller{old.Caller}, q.call)
		}
		if codeOf(answer) != q.want {
			t.Errorf("the old leader answered %s with %s, want code %q", compact(q.call), compact(answer), q.want)
		}
		renew()
	}
}

func TestDuplicateInAPausedNode(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	follower := c.Follower()
	others := callersOf(c.Others(follower))
	claim := api.Call{Acquire: claimOn("a", 3*time.Second, time.Hour)}

	follower.Pause()
	// One copy's caller hangs up. The other stays, to show what the node did.
	gone, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	abandoned := leaveWith(gone, t, follower, claim)
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	defer cancel()
	witness := leaveWith(ctx, t, follower, claim)

	sent := time.Now()
	grant := mustGrant(t, others, claim.Acquire)
	safeUntil := sent.Add(millis(grant.LeaseMs))
	hangUp()
	abandoned()
	follower.Resume()

	if late := witness(); late != nil && definite(late) {
		same := late.Acquire != nil && late.Acquire.Token == grant.Token
		if expired := codeOf(late) == api.CodeEnded && time.Now().After(safeUntil); !same && !expired {
			t.Errorf("the late copy got %s; the grant was %+v", compact(late), grant)
		}
	}
	rival := mustGrant(t, others, claimOn("a", time.Hour, time.Hour))
	if early := time.Until(safeUntil); early > 0 || rival.Token != grant.Token+1 {
		t.Errorf("the rival got token %d after %d, with %v of the lease left", rival.Token, grant.Token, early)
	}
	if a := insist(t, others, api.Call{Release: &api.IDRequest{ID: grant.ID}}); a.Error == nil || a.Error.Reason != api.ReasonExpired {
		t.Errorf("the claim should have run until it expired; its release got %s", compact(a))
	}
}
