package service

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/raft"
)

func setValue() api.Call { return api.Call{Change: &api.RenewRequest{ID: claimID, Value: new("v")}} }

func TestNumberingOfAChange(t *testing.T) {
	// What the leader does with each attempt at the change.
	const (
		applies = iota
		lost    // the outcome is unknown
		taken   // another change has the number
		passed  // another change has a higher number
	)
	for name, c := range map[string]struct {
		attempts []int
		seqs     []uint64
		want     api.Code
	}{
		"the next number":             {[]int{applies}, []uint64{5}, ""},
		"a retry keeps its number":    {[]int{lost, applies}, []uint64{5, 5}, ""},
		"a number that was taken":     {[]int{taken, applies}, []uint64{5, 6}, ""},
		"taken after a lost attempt":  {[]int{lost, taken, applies}, []uint64{5, 5, 6}, ""},
		"a number that was passed":    {[]int{passed, applies}, []uint64{5, 7}, ""},
		"passed after a lost attempt": {[]int{lost, passed}, []uint64{5, 5}, api.CodeOutcomeUnknown},
	} {
		simulate(t, "n2", func(t *testing.T, r *rig) {
			last, sent := uint64(4), []uint64(nil)
			r.forward = func(_ context.Context, _ Leader, calls []api.Call, out Sink) error {
				if calls[0].Claim != nil {
					out.Add(&api.Answer{Claim: &api.ClaimView{Seq: last}})
					return nil
				}
				last = *calls[0].Change.Seq
				sent = append(sent, last)
				switch c.attempts[len(sent)-1] {
				case lost:
					return raft.ErrUnknown
				case taken:
					return Refusal(api.CodeIDReused, "taken")
				case passed:
					last++
				}
				out.Add(&api.Answer{Renew: &api.Renewal{Seq: last, TTLMs: 1000}})
				return nil
			}
			if wantCode(t, r.call(setValue()).Error, c.want); !slices.Equal(sent, c.seqs) {
				t.Errorf("%s: sent the numbers %v, want %v", name, sent, c.seqs)
			}
		})
	}
}

func TestChangeDoesNotWaitForTheRestOfItsBatch(t *testing.T) {
	simulate(t, "n2", func(t *testing.T, r *rig) {
		r.forward = func(ctx context.Context, _ Leader, calls []api.Call, out Sink) error {
			if calls[0].Acquire != nil {
				<-ctx.Done()
			} else {
				out.Add(&api.Answer{Claim: new(api.ClaimView), Renew: &api.Renewal{Seq: 1, TTLMs: 1000}})
			}
			return nil
		}
		var out answers
		go r.Execute(t.Context(), r.caller, []api.Call{acquire(60_000), setValue()}, &out)
		synctest.Wait()
		if _, flushed := out.flushed[1]; !flushed || len(out.added) != 1 || out.added[0].Error != nil {
			t.Errorf("got %+v", out)
		}
	})
}

func TestMaxHoldIsCorrectedForTheTimeHeld(t *testing.T) {
	simulate(t, "", func(t *testing.T, r *rig) {
		r.electAfter(2*parkedTime, "n2")
		r.forward = func(_ context.Context, _ Leader, _ []api.Call, out Sink) error {
			out.Add(&api.Answer{Claim: new(api.ClaimView), Renew: &api.Renewal{Seq: 1, TTLMs: 1000, LeaseMs: 1000, MaxHoldLeftMs: new(int64(5000))}})
			return nil
		}
		if got := r.call(setValue()).Renew; got.TTLMs != 1000 || got.LeaseMs != 3000 || *got.MaxHoldLeftMs != 7000 {
			t.Errorf("got %+v, with %d ms of the maximum hold", got, *got.MaxHoldLeftMs)
		}
	})
}
