package test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// TestLocks shares one healthy cluster among the tests that leave it so.
func TestLocks(t *testing.T) {
	t.Parallel()
	together(t, testcluster.Start(t, testcluster.Config{}).Nodes, map[string]func(user){
		"AnyNodeAnswers":       anyNodeAnswers,
		"FiveWaitersInOrder":   fiveWaitersInOrder,
		"DeadHolder":           deadHolder,
		"WaitRunsOut":          waitRunsOut,
		"WaitCountsInTheLease": waitCountsInTheLease,
		"HungHolder":           hungHolder,
		"MinimumHoldRunsOut":   minimumHoldRunsOut,
		"FollowTheLeader":      followTheLeader,
		"NamesAreExact":        namesAreExact,
		"ExpiredWaiter":        expiredWaiter,
		"LostReply":            lostReply,
		"ReaderAndLaterWriter": readerAndLaterWriter,
		"PermitsFromNowhere":   permitsFromNowhere,
		"HalfAMultiLock":       halfAMultiLock,
		"OrderedAndStillStuck": orderedAndStillStuck,
	})
}

func anyNodeAnswers(u user) {
	var last api.Grant
	for i := range u.nodes {
		node := func(step int) user { return u.via(u.nodes[(i+step)%len(u.nodes)]) }
		grant := u.granted(node(0).start("a", "A", terms{}), last)
		node(1).validates("a", grant, api.Exclusive)
		if holders := u.refused(node(2).try("a", terms{}), api.CodeBusy).Holders; len(holders) != 1 || holders[0].Label != "A" {
			u.t.Fatalf("busy names the holders %+v", holders)
		}
		if renewal, err := node(1).renew(grant.ID); err != nil || renewal.Token != grant.Token || renewal.LeaseMs < long-1 {
			u.t.Fatalf("renew: %+v, %v", renewal, err)
		}
		node(2).release(grant)
		node(0).validates("a", grant, "")
		node(1).shows("a", "[] []")
		last = grant
	}
}

func fiveWaitersInOrder(u user) {
	holder := u.hold("a", "0", terms{})
	var waiters []*waiter
	for i := range 5 {
		waiters = append(waiters, u.via(u.nodes[i%len(u.nodes)]).queue("a", fmt.Sprint(i+1), terms{}))
	}
	labels := []int{1, 2, 3, 4, 5}
	for i, w := range waiters {
		u.release(holder)
		holder = u.granted(w, holder)
		u.shows("a", fmt.Sprint(labels[i:i+1], labels[i+1:]))
	}
}

// deadHolder must never see a lock freed early. A busy machine can make any
// one reply late, so it asks for one round with all five on time. Their leases
// are spread out so that the leader's regular commits alone cannot achieve that.
func deadHolder(u user) {
	testcluster.Eventually(u.t, "locks to free within 100 ms of their leases", func(context.Context) error {
		type attempt struct {
			earliest, latest time.Time // bounds on the end of the lease
			holder           api.Grant
			next             *waiter
		}
		var attempts []attempt
		for i := range 5 {
			lock, ttl, sent := testcluster.NewID(), api.MinTTL+time.Duration(i)*35*time.Millisecond, time.Now()
			holder, err := u.send(u.claim(lock, "dead", terms{TTLMs: new(ttl.Milliseconds())}))
			if err != nil {
				return err
			}
			safe := time.Duration(holder.LeaseMs) * time.Millisecond
			attempts = append(attempts, attempt{sent.Add(safe), time.Now().Add(ttl), holder, u.start(lock, "next", terms{})})
		}
		var late time.Duration
		for _, a := range attempts {
			if u.granted(a.next, a.holder); a.next.answered.Before(a.earliest) {
				u.t.Fatalf("the lock was granted %v before the lease ended", a.earliest.Sub(a.next.answered))
			}
			late = max(late, a.next.answered.Sub(a.latest))
			u.ended(u.tryRelease(a.holder.ID), api.ReasonExpired)
		}
		if late > 100*time.Millisecond {
			return fmt.Errorf("one was %v late", late)
		}
		u.t.Logf("the latest of five was %v late", late)
		return nil
	})
}

func waitRunsOut(u user) {
	holder, sent := u.hold("a", "A", terms{}), time.Now()
	request := u.claim("a", "B", terms{WaitMs: 200})
	_, err := u.send(request)
	if u.refused(err, api.CodeBusy); time.Since(sent) < 199*time.Millisecond {
		u.t.Fatalf("a wait of 200 ms ended after %v", time.Since(sent))
	}
	u.release(holder)
	_, err = u.send(request)
	u.refused(err, api.CodeBusy)
	u.shows("a", "[] []")
}

func waitCountsInTheLease(u user) {
	testcluster.Eventually(u.t, "a lease longer than its TTL", func(context.Context) error {
		holder, sent := u.hold("a", "A", terms{}), time.Now()
		w := u.queue("a", "B", terms{})
		u.refused(u.try("a", terms{WaitMs: 50}), api.CodeBusy)
		u.release(holder)
		grant := u.granted(w, holder)
		u.release(grant)
		if most := long + w.answered.Sub(sent).Milliseconds(); grant.LeaseMs > most {
			u.t.Fatalf("lease_ms is %d, past the lease's true end at %d", grant.LeaseMs, most)
		}
		if grant.LeaseMs < long+49 { // right only if an election had the request sent again
			return fmt.Errorf("lease_ms is %d", grant.LeaseMs)
		}
		return nil
	})
}

func hungHolder(u user) {
	request := u.claim("a", "hung", terms{MaxHoldMs: new(int64(400))})
	holder, err := u.send(request)
	if err != nil { // an election outlasted the hold
		u.ended(err, api.ReasonMaxHold)
	}
	next := u.start("a", "next", terms{})
	testcluster.Eventually(u.t, "the maximum hold to end", func(context.Context) error {
		renewal, err := u.renew(request.ID)
		if err == nil {
			return fmt.Errorf("renewed for %d ms", renewal.LeaseMs)
		}
		u.ended(err, api.ReasonMaxHold)
		return nil
	})
	u.granted(next, holder)
}

func minimumHoldRunsOut(u user) {
	sent := time.Now()
	job := u.hold("cron", "job", terms{MinHoldMs: 400})
	u.release(job)
	next := u.start("cron", "next", terms{})
	if u.granted(next, job); next.answered.Sub(sent) < 400*time.Millisecond {
		u.t.Fatalf("a minimum hold of 400 ms ended after %v", next.answered.Sub(sent))
	}
}

// watch is the waiting form of GET /v1/lock.
func (u user) watch(lock string, after uint64, waitMs int) (api.LockView, error) {
	path := fmt.Sprintf("/v1/lock?name=%s&after=%d&wait_ms=%d", url.QueryEscape(u.prefix+lock), after, waitMs)
	return ask(u, func(ctx context.Context, c *testcluster.Caller) (view api.LockView, err error) {
		err = c.Do(ctx, http.MethodGet, path, nil, &view)
		return view, err
	})
}

func followTheLeader(u user) {
	first := u.hold("leader", "A", terms{Value: "10.0.0.1:80"})
	second := u.queue("leader", "B", terms{Value: "10.0.0.2:80", Session: u.session(long)})
	seen := u.view("leader")
	changes := make(chan api.LockView, len(u.nodes))
	for _, n := range u.nodes {
		go func() {
			view, _ := u.via(n).watch("leader", seen.Revision, long) // a failure shows as an empty view
			changes <- view
		}()
	}
	if same, err := u.watch("leader", seen.Revision, 100); err != nil || same.Revision != seen.Revision || same.Holders[0].Value != "10.0.0.1:80" {
		u.t.Fatalf("with no change the wait gave %+v, %v", same, err)
	}
	u.release(first)
	token := u.granted(second, first).Token
	for range u.nodes {
		if view := <-changes; len(view.Holders) != 1 || view.Holders[0].Value != "10.0.0.2:80" || view.Holders[0].Token != token {
			u.t.Errorf("a follower of the election saw %+v", view)
		}
	}
}

func namesAreExact(u user) {
	u.prefix = ""
	for _, name := range []string{"a", "A", "/a", "a/b", "a//b", "..", "订单:42", "a b", "a+b", "a%20b", "a&name=b", `"<a>\`, "é", "e\u0301"} {
		u.validates(name, u.hold(name, name, terms{}), api.Exclusive)
		u.shows(name, "["+name+"] []")
	}
}
