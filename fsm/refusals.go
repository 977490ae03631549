package fsm

import (
	"fmt"

	"github.com/picketlock/picket/api"
)

// No message here may show the id of a claim or a session: it is the secret
// that lets its bearer release and renew.

const holdersInRefusal = 10

var endings = [...]struct {
	reason api.Reason
	advice string
}{
	outcomeUnknown:      {api.ReasonUnknown, "is not known: the id is wrong, or it ended long ago"},
	outcomeReleased:     {api.ReasonReleased, "was released"},
	outcomeExpired:      {api.ReasonExpired, "expired, because it was not renewed in time"},
	outcomeRevoked:      {api.ReasonRevoked, "was revoked; the events say by whom and why"},
	outcomeMaxHold:      {api.ReasonMaxHold, "reached its max_hold_ms"},
	outcomeSessionEnded: {api.ReasonSessionEnded, "has no session: that expired, was closed, or never existed"},
	outcomeAbandoned:    {api.ReasonAbandoned, "lost its place in the queue, after 5 s with no request open"},
	outcomeBusy:         {api.ReasonUnknown, "was never granted"},
	outcomeDeadlock:     {api.ReasonUnknown, "was never granted"},
}

func (o outcome) reason() api.Reason { return endings[o].reason }

func claimEnded(how outcome) *api.Error {
	return &api.Error{Code: api.CodeEnded, Reason: how.reason(),
		Message: "the claim " + endings[how].advice + ". It protects nothing now; acquire again with a new id"}
}

func sessionEnded(how outcome) *api.Error {
	return &api.Error{Code: api.CodeEnded, Reason: how.reason(),
		Message: "the session " + endings[how].advice + ". Its claims protect nothing now; open a new session"}
}

func (s *State) busy(l *lock) *api.Error {
	err := &api.Error{Code: api.CodeBusy, Lock: l.name, Holders: s.holderViews(l, holdersInRefusal)}
	switch first := l.holders.first(); {
	case s.holdOff > 0:
		err.Message = fmt.Sprintf("%s is not granted during the new cluster's hold-off, for %d ms more", l.name, s.msUntil(s.holdOff))
	case first == nil:
		err.Message = l.name + " has no holder, but a conflicting claim waits ahead"
	default:
		err.Message = l.name + " is held by " + first.displayName()
		if first.key != "" {
			err.Message += " (key " + first.key + ")"
		}
		if l.tokens > 1 {
			err.Message += fmt.Sprintf(" and %d more", l.tokens-1)
		}
		if l.permits > l.tokens {
			err.Message += fmt.Sprintf(", with %d permits in all", l.permits)
		}
		if first.phase == inMinHold {
			err.Message += fmt.Sprintf(", for the last %d ms of a minimum hold", s.msUntil(first.until))
		}
	}
	return err
}

func (c *claim) displayName() string {
	if c.phase == forKey {
		return "a " + keyLabel
	}
	if c.label == "" {
		return fmt.Sprintf("token %d", c.token)
	}
	return c.label
}

// busyAgain repeats a refusal, with the lock's holders as they are now.
func (s *State) busyAgain(l *lock) *api.Error {
	err := s.busy(l)
	err.Message = l.name + " was busy when this id was first tried; a new try needs a new id"
	return err
}

func (s *State) stillWaiting(c *claim) *api.Error {
	l, position := c.position()
	err := s.busy(l)
	err.Position = position
	err.Message = fmt.Sprintf("the claim has no lease to renew yet: it is number %d in the queue for %s", err.Position, l.name)
	return err
}

// deadlock leaves the cycle out of the message: which of its steps the caller
// may see is for the HTTP layer to say.
func deadlock(cycle []api.CycleStep) *api.Error {
	return &api.Error{Code: api.CodeDeadlock, Cycle: cycle,
		Message: "this claim would close a cycle of waits; release what the owner holds, then try again with a new id"}
}

// selfDeadlock refuses an owner that would wait for itself. The lock l fills
// the one verb of format, if it is among those that the caller asked for.
func selfDeadlock(c *claim, l *lock, format string) *api.Error {
	name := "another lock"
	for _, asked := range c.locks {
		if asked == l {
			name = l.name
		}
	}
	return &api.Error{Code: api.CodeDeadlock, Cycle: []api.CycleStep{c.stepOn(l)},
		Message: "owner " + c.owner.name + " " + fmt.Sprintf(format, name)}
}

func deadlockAgain() *api.Error {
	return &api.Error{Code: api.CodeDeadlock, Message: "this id was refused because it would deadlock; a new try needs a new id"}
}

func idReused() *api.Error {
	return &api.Error{Code: api.CodeIDReused, Message: "this id belongs to a different request; make a new id for each new request"}
}

func seqReused(seq uint64) *api.Error {
	return &api.Error{Code: api.CodeIDReused, Field: "seq",
		Message: fmt.Sprintf("seq %d belongs to a different change, so this one was not applied; send it with a higher seq", seq)}
}

func staleToken(name string, token uint64) *api.Error {
	return &api.Error{Code: api.CodeStaleToken, Message: fmt.Sprintf("token %d does not hold %s now", token, name)}
}

func forbidden(what string) *api.Error {
	return &api.Error{Code: api.CodeForbidden, Message: "another key made this " + what + "; use that key, or an admin's"}
}

func overloaded(format string, args ...any) *api.Error {
	return &api.Error{Code: api.CodeOverloaded, Message: fmt.Sprintf(format, args...) + "; try again later"}
}
