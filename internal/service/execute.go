package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
)

// parkedTime tells a wait that a leader had accepted from an attempt that just
// failed: only the first keeps the leader's reply open for so long.
const parkedTime = time.Second

// call is one call on its way to a leader.
type call struct {
	api.Call
	kind   *Kind
	index  int
	waitMs int64 // as the caller asked
	// hasSlot says that it has a wait slot, and charged that it has counted in its key's rate.
	hasSlot, charged bool
	// mayHaveApplied says that an attempt's outcome is unknown. Every write has
	// an id before its first attempt, so another attempt is safe.
	mayHaveApplied bool
	// done says that the call needs no further attempt.
	done bool
}

// execution is the operation that carries the calls of one request.
type execution struct {
	service *Service
	caller  *Caller
	// hungUp reports whether the caller has gone.
	hungUp  func() bool
	sink    Sink
	waits   waitSlots
	room    *windowRoom
	pending []*call
	// uncounted and heldBefore are for a step of a larger call: see runStep.
	uncounted  bool
	heldBefore time.Duration
	// heldMs is the time from the request's arrival to the present attempt.
	heldMs int64
}

// Execute gives the sink exactly one answer for each call, in any order, and
// then returns. The calls are independent: each succeeds or fails alone.
// Execute may change the requests that the calls point to.
func (s *Service) Execute(ctx context.Context, caller *Caller, calls []api.Call, sink Sink) {
	x := s.newExecution(ctx, caller, calls, sink)
	if err := x.enterWindow(ctx); err != nil {
		x.refusePending(ctx)
		return
	}
	if x.room != nil {
		defer x.room.leaveLater(slices.ContainsFunc(x.pending, (*call).asksToWait))()
	}
	x.prepareAll()
	wait := x.startNumbering(ctx)
	x.run(ctx)
	wait()
}

func (s *Service) newExecution(ctx context.Context, caller *Caller, calls []api.Call, sink Sink) *execution {
	x := &execution{
		service: s, caller: caller, sink: sink, hungUp: func() bool { return ctx.Err() != nil },
		waits: waitSlots{service: s, caller: caller}, pending: make([]*call, len(calls)),
	}
	for i := range calls {
		x.pending[i] = &call{Call: calls[i], index: i}
	}
	return x
}

func (x *execution) prepareAll() {
	for _, c := range x.pending {
		if err := x.prepare(c); err != nil {
			x.refuse(c, err)
		}
	}
}

// run answers every pending call.
func (x *execution) run(ctx context.Context) {
	if x.waits.inUse > 0 {
		var cancel context.CancelFunc
		ctx, cancel = cancelWith(ctx, x.service.accepting)
		defer cancel()
	}
	if x.dropAnswered() {
		x.service.retryAcrossLeaders(ctx, x.caller.Forwarded, x)
	}
	x.refusePending(ctx)
}

// refusePending answers the calls that are left. A key can cancel all its batches at
// once, so a large one needs a turn for this, even though ctx has ended.
func (x *execution) refusePending(ctx context.Context) {
	needsTurn := len(x.pending) > smallBatch && x.service.KeysOn()
	for _, c := range x.pending {
		if needsTurn {
			// The sink ends the turn whenever it writes to the network, so each call asks again.
			x.caller.TakeTurn(context.WithoutCancel(ctx), nil)
		}
		x.refuse(c, unavailable())
	}
}

// ExecuteOne is Execute for a single call.
func (s *Service) ExecuteOne(ctx context.Context, caller *Caller, c api.Call) *api.Answer {
	var sink oneAnswer
	s.Execute(ctx, caller, []api.Call{c}, &sink)
	return sink.answer
}

type oneAnswer struct{ answer *api.Answer }

func (o *oneAnswer) Add(a *api.Answer) { o.answer = a }
func (*oneAnswer) Flush()              {}
func (*oneAnswer) Acknowledge()        {}

// prepare checks a call, and fills in what must be the same in every attempt.
func (x *execution) prepare(c *call) *api.Error {
	c.kind, _ = KindOf(&c.Call)
	if err := c.Check(); err != nil {
		return err
	}
	if err := authorize(x.caller, c.kind, &c.Call); err != nil {
		return err
	}
	k := c.kind
	if k.waitMs != nil && *k.waitMs(&c.Call) > 0 {
		if err := x.waits.acquire(); err != nil {
			return err
		}
		c.waitMs, c.hasSlot = *k.waitMs(&c.Call), true
	}
	if k.id != nil && *k.id(&c.Call) == "" {
		*k.id(&c.Call) = rand.Text()
	}
	if k.setDefaults != nil {
		k.setDefaults(&c.Call, x.caller)
	}
	return nil
}

// dropAnswered reports whether any call is still pending. If so it sends on the
// answers so far, which must not wait for it.
func (x *execution) dropAnswered() bool {
	x.pending = slices.DeleteFunc(x.pending, func(c *call) bool { return c.done })
	if len(x.pending) == 0 {
		return false
	}
	x.caller.EndTurn()
	x.sink.Flush()
	return true
}

// beginAttempt takes the time already held off each wait, and returns the present time.
func (x *execution) beginAttempt(held time.Duration) time.Time {
	x.heldMs = (x.heldBefore + held).Milliseconds()
	for _, c := range x.pending {
		if c.waitMs > 0 {
			*c.kind.waitMs(&c.Call) = max(c.waitMs-x.heldMs, 0)
		}
	}
	return time.Now()
}

// endAttempt judges an attempt. reached says that the leader took the calls.
func (x *execution) endAttempt(began time.Time, reached bool) verdict {
	if !x.dropAnswered() {
		return finished
	}
	longest := slices.MaxFunc(x.pending, func(a, b *call) int { return cmp.Compare(a.waitMs, b.waitMs) })
	if reached && time.Since(began) > parkedTime && x.heldMs < longest.waitMs {
		return retryWait
	}
	return retry
}

func (x *execution) refuse(c *call, err *api.Error) { x.answer(c, &api.Answer{Error: err}) }

// answer ends a call. It corrects the answer for the attempts that came before.
func (x *execution) answer(c *call, a *api.Answer) {
	c.done = true
	if c.hasSlot {
		x.waits.release()
	}
	switch {
	case a.Error == nil && c.kind.leases != nil:
		// The leader counts a lease from this attempt, and the caller from its own
		// send. That came before the request arrived, so adding the time held here
		// never promises more than the leader did.
		for _, ms := range c.kind.leases(a) {
			if ms != nil {
				*ms += x.heldMs
			}
		}
	case a.Error != nil && c.mayHaveApplied && c.kind.id != nil && !settlesEarlierAttempts(a.Error):
		a.Error = outcomeUnknown(*c.kind.id(&c.Call), a.Error)
	}
	x.deliver(c, a)
}

// deliver counts an answer, and gives it to the sink.
func (x *execution) deliver(c *call, a *api.Answer) {
	switch {
	case x.uncounted:
	case a.Error != nil && (a.Error.Code == api.CodeUnavailable || a.Error.Code == api.CodeOutcomeUnknown) && x.hungUp():
		x.service.count(x.caller, c.kind, outcomeCanceled)
	default:
		x.service.Count(x.caller, c.kind, a.Error)
	}
	x.service.observeAnswer(x.caller, c, a.Error)
	a.Index = c.index
	x.sink.Add(a)
	x.room.giveBack(1)
}

// settlesEarlierAttempts reports whether a refusal is the state machine's verdict
// on the call's id, which holds for every attempt. Any other refusal, such as
// that of a key which the new leader does not know, says only that the last
// attempt did nothing.
func settlesEarlierAttempts(err *api.Error) bool {
	switch err.Code {
	case api.CodeBusy, api.CodeDeadlock, api.CodeIDReused, api.CodeStaleToken, api.CodeEnded:
		return true
	}
	return false
}
