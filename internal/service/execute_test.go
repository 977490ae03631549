package service

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/raft"
)

func TestCallWithNoLeaderIsUnavailableAfterTheTimeout(t *testing.T) {
	simulate(t, "", func(t *testing.T, r *rig) {
		start := time.Now()
		var out answers
		r.Execute(t.Context(), r.caller, []api.Call{acquire(0), {Acquire: new(api.AcquireRequest)}}, &out)
		wantCode(t, out.added[0].Error, api.CodeInvalid)
		wantCode(t, out.added[1].Error, api.CodeUnavailable)
		if out.flushed[1] != start || time.Since(start) != noLeaderTimeout {
			t.Errorf("the bad call was answered after %v, and the good one after %v", out.flushed[1].Sub(start), time.Since(start))
		}
	})
}

func TestTimeHeldIsAddedToTheLeaseAndTakenOffTheWait(t *testing.T) {
	simulate(t, "", func(t *testing.T, r *rig) {
		r.electAfter(2*time.Second, self)
		r.submit = func(req *raft.Request) {
			if req.Command.Wait != 3*time.Second {
				t.Errorf("the leader was asked to wait for %v", req.Command.Wait)
			}
			succeed(req)
		}
		if a := r.call(acquire(5000)); a.Error != nil || a.Acquire.LeaseMs != 12_000 {
			t.Errorf("got %+v, %v", a.Acquire, a.Error)
		}
	})
}

func TestRetryKeepsTheID(t *testing.T) {
	simulate(t, self, func(t *testing.T, r *rig) {
		var first string
		r.submit = func(req *raft.Request) {
			first = req.Command.ID
			r.elect("n2")
			failWith(raft.ErrUnknown)(req)
		}
		r.forward = func(_ context.Context, _ Leader, calls []api.Call, out Sink) error {
			out.Add(&api.Answer{Acquire: &api.Grant{ID: calls[0].Acquire.ID}})
			return nil
		}
		if a := r.call(acquire(0)); a.Error != nil || first == "" || a.Acquire.ID != first {
			t.Errorf("the first attempt had the id %q, and the answer is %+v, %v", first, a.Acquire, a.Error)
		}
	})
}

func TestOnlyCertainFailuresAreReportedAsNotApplied(t *testing.T) {
	for err, want := range map[error]api.Code{
		raft.ErrNotApplied:        api.CodeUnavailable,
		raft.ErrUnknown:           api.CodeOutcomeUnknown,
		errors.New("a new error"): api.CodeOutcomeUnknown,
	} {
		for _, leader := range []string{self, "n2"} {
			simulate(t, leader, func(t *testing.T, r *rig) {
				r.submit = failWith(err)
				r.forward = func(context.Context, Leader, []api.Call, Sink) error { return err }
				wantCode(t, r.call(release()).Error, want)
				wantCode(t, r.call(api.Call{Locks: new(api.LocksRequest)}).Error, api.CodeUnavailable)
			})
		}
	}
}

func TestBrokenReplyRetriesOnlyTheUnansweredCalls(t *testing.T) {
	simulate(t, "n2", func(t *testing.T, r *rig) {
		r.forward = func(_ context.Context, _ Leader, calls []api.Call, out Sink) error {
			if len(calls) == 1 {
				return Overloaded("full")
			}
			out.Add(&api.Answer{Index: 1, Release: &api.Released{Released: true}})
			return nil
		}
		var out answers
		r.Execute(t.Context(), r.caller, []api.Call{acquire(0), release()}, &out)
		if len(out.added) != 2 || out.added[0].Release == nil || out.added[1].Index != 0 {
			t.Fatalf("got %+v", out.added)
		}
		wantCode(t, out.added[1].Error, api.CodeOutcomeUnknown)
	})
}

func TestWaitOutlastsElections(t *testing.T) {
	simulate(t, "n2", func(t *testing.T, r *rig) {
		var attempts int
		r.forward = func(ctx context.Context, _ Leader, _ []api.Call, out Sink) error {
			if attempts++; attempts == 4 {
				out.Add(&api.Answer{Acquire: &api.Grant{LeaseMs: 1000}})
				return nil
			}
			r.electAfter(10*time.Second, "")
			r.electAfter(12*time.Second, "n3")
			<-ctx.Done()
			return nil
		}
		if a := r.call(acquire(60_000)); a.Error != nil || a.Acquire.LeaseMs != 37_000 {
			t.Errorf("got %+v, %v", a.Acquire, a.Error)
		}
	})
}

func TestForwardedCallGetsOneAttemptAndGoesNoFurther(t *testing.T) {
	for _, leader := range []string{"", self, "n2"} {
		simulate(t, leader, func(t *testing.T, r *rig) {
			start := time.Now()
			r.caller.Forwarded, r.submit = true, failWith(raft.ErrNotApplied)
			wantCode(t, r.call(release()).Error, api.CodeUnavailable)
			if time.Since(start) > 0 {
				t.Errorf("it was held for %v", time.Since(start))
			}
		})
	}
}

func TestWaitsAreBoundedAndEndWhenTheNodeStops(t *testing.T) {
	simulate(t, self, func(t *testing.T, r *rig) {
		r.submit = func(*raft.Request) {}
		var out answers
		go r.Execute(t.Context(), r.caller, []api.Call{acquire(1000), acquire(1000), acquire(1000)}, &out)
		synctest.Wait()
		wantCode(t, out.added[0].Error, api.CodeOverloaded)
		r.EndWaits()
		synctest.Wait()
		wantCode(t, out.added[1].Error, api.CodeOutcomeUnknown)
		if len(out.added) != 3 || len(r.abandoned) != 2 || r.waits.Used() != 0 {
			t.Errorf("%d answers, %d abandoned, %d slots in use", len(out.added), len(r.abandoned), r.waits.Used())
		}
		r.submit = succeed
		wantCode(t, r.call(release()).Error, "")
	})
}

type keepAlives int

func (*keepAlives) Start(uint64) bool       { return true }
func (*keepAlives) Events([]api.Event) bool { return true }
func (k *keepAlives) KeepAlive(uint64) bool { *k++; return true }

func TestStreamEndsOnANodeThatHasLostItsLeader(t *testing.T) {
	simulate(t, self, func(t *testing.T, r *rig) {
		r.submit = succeed
		r.electAfter(5500*time.Millisecond, "")
		var sent keepAlives
		wantCode(t, r.Stream(t.Context(), r.caller, api.EventsRequest{}, &sent), api.CodeUnavailable)
		if sent != 8 || r.waits.Used() != 0 {
			t.Errorf("%d keep-alives, %d slots in use", sent, r.waits.Used())
		}
	})
}

func TestRefusalAfterAnUnknownOutcome(t *testing.T) {
	const unknown = api.CodeOutcomeUnknown
	for refusal, want := range map[api.Code]api.Code{
		api.CodeUnauthenticated: unknown, api.CodeForbidden: unknown, api.CodeInvalid: unknown, api.CodeTooLarge: unknown,
		api.CodeNotFound: unknown, api.CodeOverloaded: unknown, "of_a_later_release": unknown,
		api.CodeBusy: api.CodeBusy, api.CodeEnded: api.CodeEnded,
	} {
		for _, wholeBatch := range []bool{true, false} {
			simulate(t, "n2", func(t *testing.T, r *rig) {
				r.forward = func(_ context.Context, to Leader, calls []api.Call, out Sink) error {
					switch {
					case to.Name == "n2":
						r.elect("n3")
						return raft.ErrUnknown
					case wholeBatch:
						return Refusal(refusal, "no")
					}
					for i := range calls {
						out.Add(&api.Answer{Index: i, Error: Refusal(refusal, "no")})
					}
					return nil
				}
				var out answers
				r.Execute(t.Context(), r.caller, []api.Call{release(), {Locks: new(api.LocksRequest)}}, &out)
				wantCode(t, out.added[0].Error, want)
				wantCode(t, out.added[1].Error, refusal) // a read changes nothing
				if want == unknown && out.added[0].Error.ID != claimID {
					t.Errorf("got %+v", out.added[0].Error)
				}
				wantCode(t, r.call(release()).Error, refusal) // with no attempt before it
			})
		}
	}
}
