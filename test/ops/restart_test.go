package ops

import (
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestRollingRestartFailsNoCall(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	held := acquire(t, c.Nodes[0].Caller, longClaim("held"))
	lock := newClient(t, c.Endpoints()...)
	load := startTraffic(t, throughClient(lock))
	waiter := make(chan error, 1)
	go func() {
		_, err := lock.Lock(t.Context(), "held")
		waiter <- err
	}()
	waitQueue(t, c.Nodes[0].Caller, "held", 1)

	// Each is the leader when its turn comes, which is the hardest order.
	for _, n := range c.Nodes {
		operate(t, c.Endpoints()...).until(0, "", "member", "lead", n.Name)
		plain := startTraffic(t, throughHTTP(c.Others(n)[0].Caller))
		if code := n.Terminate(); code != 0 {
			t.Fatalf("%s exited with code %d", n.Name, code)
		}
		load.wantProgress()
		n.Start()
		n.WaitReady()
		waitVoters(t, n.Caller, 3)
		plain.stop()
	}
	load.stop()
	wantHeld(t, c.Nodes[0].Caller, held)
	if len(waiter) > 0 {
		t.Fatalf("the wait ended while the lock was held: %v", <-waiter)
	}
	check(t, c.Nodes[0].Release(t.Context(), held.ID))
	check(t, <-waiter)
	check(t, lock.Close())
}

func TestSIGTERMHandsOverAndDrains(t *testing.T) {
	t.Parallel()
	// The others call no election for ten seconds, so n1 leads, and only a
	// hand-over can begin another term by the time that it has exited.
	c := testcluster.New(t, testcluster.Config{Flags: []string{"--election-timeout", "10s"}})
	n1, n2 := c.Nodes[0], c.Nodes[1]
	n1.Flags = []string{"--election-timeout", "400ms"}
	for _, n := range c.Nodes {
		n.Start()
	}
	c.WaitReady()
	held := acquire(t, n1.Caller, longClaim("held"))
	waiting := longClaim("held")
	waiting.WaitMs = hour
	answer := make(chan error)
	go func() {
		_, err := n1.Acquire(t.Context(), waiting)
		answer <- err
	}()
	waitQueue(t, n1.Caller, "held", 1)

	term := waitState(t, n1, "leader").Term
	if code := n1.Terminate(); code != 0 {
		t.Fatalf("the leader exited with code %d", code)
	}
	if max(must(n2.Status(t.Context())).Term, must(c.Nodes[2].Status(t.Context())).Term) <= term {
		t.Error("the leader exited without handing over")
	}
	// The parked request is told to go elsewhere, not cut off.
	if err := <-answer; testcluster.Code(err) != api.CodeOutcomeUnknown && testcluster.Code(err) != api.CodeUnavailable {
		t.Errorf("the parked acquire got %v", err)
	}
	c.Leader()
	check(t, n2.Release(t.Context(), held.ID))
	if next := acquire(t, n2.Caller, waiting); next.Token <= held.Token {
		t.Errorf("token %d follows %d", next.Token, held.Token)
	}
}
