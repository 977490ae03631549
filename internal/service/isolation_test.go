package service

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/share"
	"github.com/picketlock/picket/raft"
)

func TestRateRefillsAndSparesRenewals(t *testing.T) {
	simulate(t, self, func(t *testing.T, r *rig) {
		r.submit = succeed
		r.caller.key = &keys.Key{Name: "shop", Role: keys.Lock, Quotas: keys.Quotas{Rate: 2}}
		granted := func() (n int) {
			for ; ; n++ {
				if err := r.call(acquire(0)).Error; err != nil {
					if err.Quota != api.QuotaRate {
						t.Fatal(err)
					}
					return n
				}
			}
		}
		if n := granted(); n != 2 {
			t.Fatalf("%d calls passed at once", n)
		}
		id := &api.IDRequest{ID: claimID}
		ttl := &api.RenewRequest{ID: claimID, TTLMs: new(int64(9000)), Seq: new(uint64(1))}
		for _, c := range []api.Call{{Renew: id}, {Change: ttl}, {RenewSession: id}, {Release: id}, {CloseSession: id}} {
			wantCode(t, r.call(c).Error, "")
		}
		time.Sleep(time.Second / 2)
		if n := granted(); n != 1 {
			t.Fatalf("after half a second, %d calls passed", n)
		}
		r.caller.key = &keys.Key{Name: "shop", Role: keys.Lock, Quotas: keys.Quotas{Rate: 5}}
		if n := granted(); n != 5 {
			t.Fatalf("after a change of the rate, %d calls passed", n)
		}
	})
}

func TestARetryIsChargedOnce(t *testing.T) {
	simulate(t, self, func(t *testing.T, r *rig) {
		r.caller.key = &keys.Key{Name: "shop", Role: keys.Lock, Quotas: keys.Quotas{Rate: 1}}
		r.submit = func(req *raft.Request) {
			r.submit = succeed
			failWith(raft.ErrNotApplied)(req)
		}
		wantCode(t, r.call(acquire(0)).Error, "")
	})
}

func TestOneKeysTurnsDelayOnlyThatKey(t *testing.T) {
	simulate(t, self, func(t *testing.T, r *rig) {
		waited := func(key string) time.Duration {
			began, c := time.Now(), &Caller{service: r.Service, key: &keys.Key{Name: key}}
			c.TakeTurn(t.Context(), nil)
			return time.Since(began)
		}
		for range cap(r.accountOf("flood").turns) {
			waited("flood")
		}
		if quiet, flood := waited("quiet"), waited("flood"); quiet != 0 || flood != maxTurn {
			t.Errorf("the quiet key waited %v, and the flooding key %v", quiet, flood)
		}
	})
}

func TestCancellingACallDoesNotSkipItsTurn(t *testing.T) {
	for name, test := range map[string]struct {
		calls []api.Call
		took  time.Duration
	}{
		"a page is not read":             {[]api.Call{{Locks: new(api.LocksRequest)}}, time.Millisecond},
		"a batch is refused in its turn": {slices.Repeat([]api.Call{release()}, 1000), maxTurn},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, self, func(t *testing.T, r *rig) {
				r.keys, r.submit = new(keys.Ring), succeed
				flooder := func() *Caller { return &Caller{service: r.Service, key: &keys.Key{Name: "flood", Role: keys.Lock}} }
				for range cap(r.accountOf("flood").turns) {
					flooder().TakeTurn(t.Context(), nil)
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				defer cancel()
				began, got := time.Now(), new(answers)
				r.Execute(ctx, flooder(), test.calls, got)
				served := slices.ContainsFunc(got.added, func(a *api.Answer) bool { return a.Error == nil })
				if took := time.Since(began); served || len(got.added) != len(test.calls) || took != test.took {
					t.Errorf("%d answers after %v; served: %v", len(got.added), took, served)
				}
			})
		})
	}
}

func TestLargeBatchesWaitOnlyBehindTheirOwnKey(t *testing.T) {
	simulate(t, self, func(t *testing.T, r *rig) {
		r.keys = new(keys.Ring)
		var submitted atomic.Int64
		r.submit = func(req *raft.Request) {
			submitted.Add(1)
			time.AfterFunc(time.Millisecond, func() { succeed(req) })
		}
		var open sync.WaitGroup
		send := func(key string, c api.Call) int64 {
			before, caller := submitted.Load(), &Caller{key: &keys.Key{Name: key, Role: keys.Lock}}
			open.Go(func() { r.Execute(t.Context(), caller, slices.Repeat([]api.Call{c}, 1000), new(answers)) })
			synctest.Wait()
			return submitted.Load() - before
		}
		for range windowCalls / 1000 {
			send("flood", release())
		}
		further, renewals, quiet := send("flood", release()), send("flood", api.Call{Renew: &api.IDRequest{ID: claimID}}), send("quiet", release())
		if further != 0 || renewals != 1000 || quiet != 1000 {
			t.Errorf("submitted at once: %d further calls, %d renewals, %d calls of the quiet key", further, renewals, quiet)
		}
		began := time.Now()
		if open.Wait(); submitted.Load() != 7000 || time.Since(began) != 2*time.Millisecond {
			t.Errorf("%d calls took %v", submitted.Load(), time.Since(began))
		}
	})
}

// liveState is a node whose state takes entries, and which counts its reads.
type liveState struct {
	fakeNode
	next  chan struct{}
	reads atomic.Int64
}

func (l *liveState) Read(view func(*fsm.State)) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reads.Add(1)
	view(l.state)
	return l.next
}

func (l *liveState) grant(lock string) {
	l.mu.Lock()
	cmd := fsm.Command{Op: fsm.OpAcquire, ID: lock, Locks: []string{lock}, TTL: time.Hour}
	l.state.Apply(1, &fsm.Entry{Term: 1, Open: l.state.Revision() == 0, Budget: 100, MaxClaims: 1000, Commands: []fsm.Command{cmd}})
	close(l.next)
	l.next = make(chan struct{})
	l.mu.Unlock()
	synctest.Wait()
}

type streamed struct {
	locks []string
	after uint64
}

func (*streamed) Start(uint64) bool { return true }

func (s *streamed) KeepAlive(after uint64) bool {
	s.after = after
	return true
}

func (s *streamed) Events(events []api.Event) bool {
	for _, e := range events {
		s.locks = append(s.locks, e.Locks...)
	}
	return true
}

func TestIdleStreamsCostACommitNothing(t *testing.T) {
	simulate(t, self, func(t *testing.T, r *rig) {
		const streams, commits = 500, 20
		node := &liveState{fakeNode: fakeNode{r}, next: make(chan struct{})}
		r.node, r.events.state, r.waits, r.submit = node, node, share.NewPool(streams), succeed
		ctx, cancel := context.WithCancel(t.Context())
		var open sync.WaitGroup
		sinks := make([]streamed, streams)
		for i := range sinks {
			open.Go(func() {
				_ = r.Stream(ctx, &Caller{key: anonymousAdmin}, api.EventsRequest{Prefix: fmt.Sprint(i, "/")}, &sinks[i]) // ends with ctx
			})
		}
		synctest.Wait()
		node.reads.Store(0)
		for i := range commits {
			node.grant(fmt.Sprint("other/", i))
		}
		if reads := node.reads.Load(); reads != commits {
			t.Errorf("%d commits caused %d reads of the state", commits, reads)
		}
		for _, lock := range []string{"7/a", "other/x", "77/a", "7/b"} {
			node.grant(lock)
		}
		time.Sleep(streamCheck)
		synctest.Wait()
		cancel()
		open.Wait()
		for i, s := range sinks {
			if want := map[int][]string{7: {"7/a", "7/b"}, 77: {"77/a"}}[i]; !slices.Equal(s.locks, want) || s.after != commits+4 {
				t.Fatalf("stream %d got %v, and is at revision %d", i, s.locks, s.after)
			}
		}
	})
}
