package test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// Each function here is a way in which lock services have been known to fail.

func expiredWaiter(u user) {
	a := u.hold("a", "A", terms{})
	// On a slow machine the session may end before B has queued.
	testcluster.Eventually(u.t, "B's session to expire while it waits", func(context.Context) error {
		u.ended(u.start("a", "B", terms{Session: u.session(api.MinTTL.Milliseconds())}).refusal(), api.ReasonSessionEnded)
		if !slices.ContainsFunc(u.history(), func(e api.Event) bool { return e.SessionReason == api.ReasonExpired }) {
			return fmt.Errorf("it never queued")
		}
		return nil
	})
	c := u.queue("a", "C", terms{})
	u.shows("a", "[A] [C]")
	u.release(a)
	u.granted(c, a)
	for _, e := range u.history() {
		if e.Label == "B" && e.Token != 0 {
			u.t.Errorf("B had a token: %+v", e)
		}
	}
}

func lostReply(u user) {
	request := u.claim("a", "A", terms{})
	body, err := json.Marshal(request)
	u.ok(err)
	// The request is written to a socket that nobody reads.
	conn, err := net.Dial("tcp", u.nodes[0].Listen)
	u.ok(err)
	defer conn.Close()
	testcluster.Eventually(u.t, "the first copy to be granted", func(context.Context) error {
		if u.view("a").HolderCount == 1 {
			return nil
		}
		_, err := fmt.Fprintf(conn, "POST /v1/acquire HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", conn.RemoteAddr(), len(body), body)
		u.ok(err)
		return fmt.Errorf("it is not")
	})
	u.ok(conn.Close())

	token := u.view("a").Holders[0].Token
	grant, err := u.via(u.nodes[1]).send(request)
	if err != nil || grant.Token != token || len(u.history()) != 1 {
		u.t.Fatalf("the repeat got %+v, %v after the events %+v", grant, err, u.history())
	}
	u.refused(u.try("b", terms{ID: request.ID}), api.CodeIDReused)
	u.via(u.nodes[2]).release(grant)
	_, err = u.send(request)
	u.ended(err, api.ReasonReleased)
	u.shows("a", "[] []")
}

func readerAndLaterWriter(u user) {
	w1 := u.hold("a", "W1", terms{})
	r, w2 := u.queue("a", "R", terms{Mode: api.Shared}), u.queue("a", "W2", terms{})
	u.release(w1)
	u.granted(r, w1)
	u.shows("a", "[R] [W2]")
	u.release(r.grant)
	u.granted(w2, r.grant)
}

func permitsFromNowhere(u user) {
	place := terms{Mode: api.Shared, Limit: new(int64(2))}
	a := u.hold("s", "A", place)
	u.hold("s", "B", place)
	c := u.queue("s", "C", place)
	u.queue("s", "D", place)
	u.release(a, a)
	u.granted(c, a)
	u.shows("s", "[B C] [D]")
}

func halfAMultiLock(u user) {
	const rounds = 9
	var inside, grants atomic.Int32
	var wg sync.WaitGroup
	round := func(locks string, cancel bool) error {
		w := u.start(locks, locks, terms{})
		if cancel { // the release may come before, during or after the wait
			if err := u.tryRelease(w.id); err != nil && testcluster.Code(err) != api.CodeEnded {
				return err
			}
			return nil
		}
		if err := w.refusal(); err != nil {
			return err
		}
		if grants.Add(1); inside.Add(1) != 1 {
			return fmt.Errorf("%s has a second holder", locks)
		}
		page, err := ask(u, func(ctx context.Context, c *testcluster.Caller) (api.LockPage, error) { return c.Locks(ctx, u.prefix) })
		half := slices.ContainsFunc(page.Locks, func(l api.LockView) bool { return len(l.Holders) != 1 || l.Holders[0].Token != w.grant.Token })
		if err != nil || len(page.Locks) != 2 || half {
			return fmt.Errorf("token %d does not hold both locks: %+v, %w", w.grant.Token, page, err)
		}
		inside.Add(-1)
		return u.tryRelease(w.id)
	}
	for worker, locks := range []string{"a,b", "b,a", "a,b", "b,a"} {
		wg.Go(func() {
			for i := range rounds {
				if err := round(locks, (i+worker)%3 == 0); err != nil {
					u.t.Error(err)
					return
				}
			}
		})
	}
	if wg.Wait(); grants.Load() != 4*rounds*2/3 {
		u.t.Errorf("%d claims were granted", grants.Load())
	}
	u.shows("a", "[] []")
	u.shows("b", "[] []")
}

func orderedAndStillStuck(u user) {
	owner := terms{Session: u.session(long), Owner: "O"}
	a := u.hold("a", "O", owner)
	m := u.queue("a,b", "M", terms{})
	u.wantCycle(u.start("b", "O", owner).refusal(), "O waits for b, M waits for a")
	u.release(a)
	u.granted(m, a)
}

func (u user) wantCycle(err error, want string) {
	u.t.Helper()
	refusal := u.refused(err, api.CodeDeadlock)
	if strings.Contains(refusal.Message, "this id was refused") {
		return // an election had the request sent twice, and only the first answer has the cycle
	}
	var steps []string
	for _, step := range refusal.Cycle {
		steps = append(steps, step.Label+" waits for "+strings.TrimPrefix(step.WaitsFor, u.prefix))
	}
	if got := strings.Join(steps, ", "); got != want {
		u.t.Fatalf("the cycle is %q, want %q", got, want)
	}
}
