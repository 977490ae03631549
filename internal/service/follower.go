package service

import (
	"context"
	"errors"
	"time"

	"github.com/picketlock/picket/api"
)

// forward sends the pending calls to the leader.
func (x *execution) forward(ctx context.Context, to Leader, held time.Duration) verdict {
	began := x.beginAttempt(held)
	ctx, cancel := cancelWith(ctx, to.Current)
	defer cancel()
	calls := make([]api.Call, len(x.pending))
	for i, c := range x.pending {
		calls[i] = c.Call
	}
	answers := &leaderAnswers{Sink: x.sink, x: x, heard: make([]bool, len(calls))}
	err := x.service.forwarder.Calls(ctx, to, x.caller, calls, answers)
	refusal, refused := errors.AsType[*api.Error](err)
	if refused && refusal.Code == api.CodeInvalid && x.refuseNewCalls() {
		return x.endAttempt(began, true)
	}
	for i, c := range x.pending {
		switch {
		case refused:
			answers.Add(&api.Answer{Index: i, Error: refusal})
		case !answers.heard[i] && !notApplied(err):
			c.mayHaveApplied = true
		}
	}
	return x.endAttempt(began, err == nil || refused)
}

// leaderAnswers passes the leader's answers on to the caller, except for those
// that call for a retry.
type leaderAnswers struct {
	Sink
	x     *execution
	heard []bool // by index in x.pending
}

func (l *leaderAnswers) Add(a *api.Answer) {
	c := l.x.pending[a.Index]
	l.heard[a.Index] = true
	switch {
	case a.Error != nil && a.Error.Code == api.CodeOutcomeUnknown:
		c.mayHaveApplied = true
	case a.Error != nil && a.Error.Code == api.CodeUnavailable:
	case a.Error == nil && !c.kind.hasReply(a):
		c.mayHaveApplied = true // not an answer to this call
	default:
		if a.Error == nil && c.kind.complete != nil {
			c.kind.complete(l.x.service.node, l.x.caller.key, &c.Call, a)
		}
		l.x.answer(c, a)
	}
}
