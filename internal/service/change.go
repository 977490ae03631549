package service

import (
	"context"
	"sync"
	"time"

	"github.com/picketlock/picket/api"
)

// A change sets a holder's TTL or value. No retry or delayed copy of it may undo
// a later change, so each has a number, and the state machine applies it only if
// that is above the claim's last.
//
// If the caller gave no number, this node reads the claim through the leader,
// takes the next number, and keeps it for all its retries. A copy that is still
// in flight when the caller moves on then has a number that the caller's next
// change also takes or passes.

func needsNumber(c *api.Call) bool {
	r := c.Change
	return r != nil && r.Seq == nil && isChange(r)
}

func isChange(r *api.RenewRequest) bool { return r.TTLMs != nil || r.Value != nil }

// startNumbering takes the changes that need a number out of x.pending, and runs
// each on a goroutine of its own. They take two steps, and the second must not
// wait for the request's other calls. wait returns when all are answered.
func (x *execution) startNumbering(ctx context.Context) (wait func()) {
	var running *sync.WaitGroup
	for _, c := range x.pending {
		if c.done || !needsNumber(&c.Call) {
			continue
		}
		if running == nil {
			running, x.sink = new(sync.WaitGroup), &lockedSink{sink: x.sink}
		}
		c.done = true
		running.Go(func() {
			x.deliver(c, x.service.numberAndChange(ctx, x.caller, *c.Change))
			x.sink.Flush()
		})
	}
	if running == nil {
		return func() {}
	}
	return func() {
		x.sink.Flush() // the other calls' answers must not wait for these
		running.Wait()
	}
}

// numberAndChange takes a new number whenever it is certain that another change
// used the last one, so concurrent changes all apply, one after another.
func (s *Service) numberAndChange(ctx context.Context, caller *Caller, change api.RenewRequest) *api.Answer {
	arrived := time.Now()
	for {
		read, _ := s.runStep(ctx, caller, api.Call{Claim: &api.IDRequest{ID: change.ID}}, 0)
		if read.Error != nil && read.Error.Code == api.CodeInvalid { // the id is valid, so the leader lacks the call
			read.Error = needsNewLeader(changedField(&change))
		}
		if read.Error != nil {
			return read
		}
		seq := read.Claim.Seq + 1
		change.Seq = &seq
		a, mayHaveApplied := s.runStep(ctx, caller, api.Call{Change: &change}, time.Since(arrived))
		taken := a.Error != nil && a.Error.Code == api.CodeIDReused
		passed := a.Error == nil && a.Renew.Seq > seq
		switch {
		case !taken && !passed:
			return a
		case passed && mayHaveApplied:
			// An earlier attempt may have applied before the later change did. Applying
			// it again would then bring the older value back.
			return &api.Answer{Error: outcomeUnknown(change.ID, nil)}
		case time.Since(arrived) > noLeaderTimeout:
			return &api.Answer{Error: Overloaded("other changes to this claim keep coming first")}
		}
	}
}

// runStep executes a call that the service makes on a caller's behalf, held
// after the caller's own request arrived. The metrics do not count it.
func (s *Service) runStep(ctx context.Context, caller *Caller, c api.Call, held time.Duration) (a *api.Answer, mayHaveApplied bool) {
	var sink oneAnswer
	x := s.newExecution(ctx, caller, []api.Call{c}, &sink)
	x.uncounted, x.heldBefore = true, held
	step := x.pending[0]
	x.prepareAll()
	x.run(ctx)
	return sink.answer, step.mayHaveApplied
}

// lockedSink lets several goroutines share a Sink.
type lockedSink struct {
	mu   sync.Mutex
	sink Sink
}

func (l *lockedSink) Add(a *api.Answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sink.Add(a)
}

func (l *lockedSink) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sink.Flush()
}

func (l *lockedSink) Acknowledge() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sink.Acknowledge()
}
