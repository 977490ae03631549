package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestRenewalAtTheDeadline(t *testing.T) {
	t.Parallel()
	const sessions, enough = 60, 10
	w := newWire(t, testcluster.Start(t, testcluster.Config{}).Nodes, access{})
	rng := rand.New(rand.NewPCG(*seedFlag, 0))
	var saved, lost atomic.Int64
	testcluster.Eventually(t, "renewals on both sides of the deadline", func(ctx context.Context) error {
		var wave sync.WaitGroup
		for range sessions {
			c := newCaller(w, split(rng))
			wave.Go(func() { renewAtTheDeadline(ctx, t, c, &saved, &lost) })
		}
		wave.Wait()
		if min(saved.Load(), lost.Load()) < enough {
			return fmt.Errorf("%d were in time and %d too late", saved.Load(), lost.Load())
		}
		return nil
	})
	if err := checkAnswers(gather(w.history.ops), w.history); err != nil {
		t.Error(err)
	}
}

func renewAtTheDeadline(ctx context.Context, t *testing.T, c *caller, saved, lost *atomic.Int64) {
	const ttl, spread = time.Second, 15 * time.Millisecond
	lock := "deadline/" + testcluster.NewID()
	opening := time.Now()
	session := c.openSession(ctx, ttl)
	// The cluster's deadline is a TTL after some moment of that call.
	aim := opening.Add(ttl - spread + upTo(c.rng, time.Since(opening)+2*spread))
	if c.acquire(ctx, identified(api.AcquireRequest{Lock: lock, Session: session})) == nil {
		return // so slow a machine that the lease is over already
	}
	rival, rivalGranted := newCaller(c.wire, split(c.rng)), make(chan *api.Grant)
	go func() { rivalGranted <- rival.acquire(ctx, claimOn(lock, time.Hour, time.Hour)) }()

	clock.Sleep(ctx, time.Until(aim))
	renew := api.Call{RenewSession: &api.IDRequest{ID: session}}
	answer := c.do(ctx, renew)
	if renewal := answer.RenewSession; renewal == nil {
		lost.Add(1)
		c.do(ctx, renew) // checkSessions needs this to fail as well
	} else if saved.Add(1); millis(renewal.LeaseMs) < ttl || len(renewal.Claims) != 1 {
		t.Errorf("a renewal in time must keep the claim for a whole %v: %+v", ttl, renewal)
	}
	// checkOverlap needs this to come after whatever lease was given.
	if <-rivalGranted == nil {
		t.Errorf("the rival for %s was never granted", lock)
	}
}

func TestMassExpiry(t *testing.T) {
	t.Parallel()
	massExpiry(t, 3000)
}

// massExpiry lets 99% of some sessions, each with a lock, run out together.
func massExpiry(t *testing.T, sessions int) {
	const liveTTL = 10 * time.Second
	// On a shared machine the default timeout causes elections by itself.
	timeout := "2s"
	if testcluster.Race() {
		timeout = "4s"
	}
	c := testcluster.Start(t, testcluster.Config{Flags: []string{"--election-timeout", timeout}})
	leader := c.Leader()
	b := batcher{newWire(t, c.Nodes, access{}), leader}
	before, err := leader.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	live, err := b.openHolders(t.Context(), sessions/100, func() time.Duration { return liveTTL })
	if err != nil {
		t.Fatal(err)
	}
	stop, finish := context.WithCancel(t.Context())
	var renewer sync.WaitGroup
	defer renewer.Wait()
	defer finish()
	renewer.Go(func() {
		for last := false; !last; clock.Sleep(stop, liveTTL/50) {
			last = stop.Err() != nil
			if err := b.renewHolders(t.Context(), live); err != nil {
				t.Errorf("a live session was lost: %v", err)
				return
			}
		}
	})

	// All must be open before the common deadline, however slow the machine is.
	for lead := time.Second + time.Duration(sessions)*100*time.Microsecond; ; lead *= 2 {
		deadline := time.Now().Add(lead)
		_, err := b.openHolders(t.Context(), sessions-len(live), func() time.Duration { return max(time.Until(deadline), api.MinTTL) })
		if time.Until(deadline) > api.MinTTL && err == nil {
			clock.Sleep(t.Context(), time.Until(deadline))
			break
		}
		if err != nil && testcluster.Code(err) != api.CodeEnded || lead > 2*testcluster.Patience {
			t.Fatalf("could not open %d sessions in %v: %v", sessions, lead, err)
		}
	}
	testcluster.Eventually(t, "only the live sessions to be left", func(ctx context.Context) error {
		after, err := leader.Status(ctx)
		if err == nil && after.Term != before.Term {
			t.Fatalf("there was an election: term %d became %d", before.Term, after.Term)
		}
		if err == nil && (after.Sessions != len(live) || after.Holders != len(live)) {
			err = fmt.Errorf("%d sessions hold %d locks, want %d", after.Sessions, after.Holders, len(live))
		}
		return err
	})
}

// batcher sends many calls to one node, none of which may be refused.
type batcher struct {
	wire *wire
	node *testcluster.Node
}

func (b batcher) post(ctx context.Context, calls []api.Call) (answers []*api.Answer, err error) {
	if err := b.wire.postBatch(ctx, request{b.node, calls, true}, func(a *api.Answer) { answers = append(answers, a) }); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(answers, func(a *api.Answer) bool { return a.Error != nil }); i >= 0 {
		return nil, answers[i].Error
	}
	if len(answers) != len(calls) {
		return nil, fmt.Errorf("%d calls got %d answers", len(calls), len(answers))
	}
	return answers, nil
}

// openHolders opens sessions that hold a lock each, and returns their ids.
func (b batcher) openHolders(ctx context.Context, count int, ttl func() time.Duration) (ids []string, err error) {
	for len(ids) < count && err == nil {
		var opens, acquires []api.Call
		for range min(count-len(ids), api.MaxBatchCalls) {
			id := testcluster.NewID()
			ids = append(ids, id)
			opens = append(opens, api.Call{OpenSession: &api.SessionRequest{ID: id, TTLMs: new(ttl().Milliseconds())}})
			acquires = append(acquires, api.Call{Acquire: &api.AcquireRequest{Lock: testcluster.NewID(), Session: id}})
		}
		if _, err = b.post(ctx, opens); err == nil {
			_, err = b.post(ctx, acquires)
		}
	}
	return ids, err
}

func (b batcher) renewHolders(ctx context.Context, ids []string) error {
	var calls []api.Call
	for _, id := range ids {
		calls = append(calls, api.Call{RenewSession: &api.IDRequest{ID: id}})
	}
	answers, err := b.post(ctx, calls)
	for _, a := range answers {
		if len(a.RenewSession.Claims) != 1 {
			return fmt.Errorf("a session has %d claims, want 1", len(a.RenewSession.Claims))
		}
	}
	return err
}
