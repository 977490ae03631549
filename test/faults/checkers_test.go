package faults

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
)

// story writes a history by hand. Its times are in milliseconds, and its claims
// are for one lock, with a lease of 1,000.
type story struct{ history }

const storyLock = "cell/a"

func (s *story) call(sent, received int64, call api.Call, answer *api.Answer) {
	s.ops = append(s.ops, &op{Sent: millis(sent), Received: millis(received), Call: call, Answer: answer})
}

func (s *story) acquire(id string, sent, received int64, answer *api.Answer) *api.AcquireRequest {
	request := &api.AcquireRequest{ID: id, Lock: storyLock, WaitMs: 5000, TTLMs: new(int64(1000))}
	s.call(sent, received, api.Call{Acquire: request}, answer)
	return request
}

func (s *story) release(id string, sent int64) {
	s.call(sent, sent+1, api.Call{Release: &api.IDRequest{ID: id}}, &api.Answer{Release: &api.Released{}})
}

func (s *story) validate(token uint64, sent int64, answer *api.Answer) {
	s.call(sent, sent+1, api.Call{Validate: &api.ValidateRequest{Lock: storyLock, Token: token}}, answer)
}

func (s *story) event(id string, what api.EventType, token uint64, why api.Reason) {
	e := api.Event{Revision: uint64(len(s.events) + 1), Label: id, Type: what, Token: token, Reason: why}
	s.events = append(s.events, sighting{time.Minute, e})
}

// holds is a claim that is granted at once.
func (s *story) holds(id string, sent int64, token uint64) *api.AcquireRequest {
	s.event(id, api.EventGranted, token, "")
	return s.acquire(id, sent, sent+1, grantOf(token))
}

func (s *story) releases(id string, sent int64) {
	s.release(id, sent)
	s.event(id, api.EventEnded, 0, api.ReasonReleased)
}

// takes is a semaphore's claim that is granted at once.
func (s *story) takes(id string, sent int64, token uint64, permits, limit int64) {
	request := s.holds(id, sent, token)
	request.Mode, request.Permits, request.Limit = api.Shared, &permits, &limit
	s.events[len(s.events)-1].Event.Permits = permits
}

// sets sends a value for the claim A, which holds token 1. A seq of zero leaves it
// unnumbered, and a replySeq of zero leaves it unanswered.
func (s *story) sets(value string, seq uint64, sent int64, replySeq uint64) {
	change := &api.RenewRequest{ID: "A", Value: &value}
	if seq > 0 {
		change.Seq = &seq
	}
	var answer *api.Answer
	if replySeq > 0 {
		answer = &api.Answer{Renew: &api.Renewal{Token: 1, LeaseMs: 1000, TTLMs: 1000, Seq: replySeq}}
	}
	s.call(sent, sent+1, api.Call{Change: change}, answer)
}

// publishes is a change of A's value that is applied and acknowledged.
func (s *story) publishes(value string, seq uint64, sent int64) {
	s.sets(value, seq, sent, seq)
	s.event("A", api.EventUpdated, 1, "")
}

func (s *story) sees(value string, sent int64) {
	view := &api.LockView{Name: storyLock, Holders: []api.Holder{{Label: "A", Token: 1, Value: value}}}
	s.call(sent, sent+1, api.Call{Lock: &api.LockRequest{Name: storyLock}}, &api.Answer{Lock: view})
}

func (s *story) setsTTL(ttlMs int64, seq uint64, sent int64, reply api.Renewal) {
	reply.Token = 1
	s.call(sent, sent+1, api.Call{Change: &api.RenewRequest{ID: "A", TTLMs: &ttlMs, Seq: &seq}}, &api.Answer{Renew: &reply})
}

func grantOf(token uint64) *api.Answer {
	return &api.Answer{Acquire: &api.Grant{Token: token, LeaseMs: 1000, TTLMs: 1000}}
}

func refusalOf(code api.Code) *api.Answer { return &api.Answer{Error: &api.Error{Code: code}} }

func staleRead(s *story) {
	s.holds("A", 0, 1)
	s.releases("A", 10)
	s.validate(1, 20, &api.Answer{Validate: &api.Validity{Valid: true, Mode: api.Exclusive}})
}

func TestCheckersJudgeKnownHistories(t *testing.T) {
	for _, test := range []struct {
		name string
		tell func(s *story)
		want []string // the checkers that must object, and no others
	}{
		{"an expiry on time", func(s *story) {
			s.holds("A", 0, 1)
			s.event("A", api.EventEnded, 0, api.ReasonExpired)
			s.holds("B", 1000, 2)
		}, nil},
		{"a grant whose reply was lost", func(s *story) {
			s.acquire("A", 0, 0, nil)
			s.event("A", api.EventGranted, 1, "")
			s.validate(1, 10, refusalOf(api.CodeStaleToken))
			s.acquire("B", 20, 21, refusalOf(api.CodeBusy))
		}, nil},
		{"an early expiry", func(s *story) {
			s.holds("A", 0, 1)
			s.event("A", api.EventEnded, 0, api.ReasonExpired)
			s.holds("B", 990, 2)
		}, []string{"overlap", "linearizable"}},
		{"two holders", func(s *story) {
			s.holds("A", 0, 1)
			s.holds("B", 10, 2)
		}, []string{"overlap", "model"}},
		{"a semaphore past its limit", func(s *story) {
			for i, id := range []string{"A", "B", "C"} {
				request := s.holds(id, int64(10*i), uint64(i+1))
				request.Mode, request.Limit = api.Shared, new(int64(2))
			}
		}, []string{"overlap", "model"}},
		{"permits that fit", func(s *story) {
			s.takes("A", 0, 1, 2, 5)
			s.takes("B", 10, 2, 3, 5)
		}, nil},
		{"permits past the limit", func(s *story) {
			s.takes("A", 0, 1, 3, 5)
			s.takes("B", 10, 2, 3, 6)
		}, []string{"overlap", "model"}},
		{"a late change that does nothing", func(s *story) {
			s.holds("A", 0, 1)
			s.publishes("old", 1, 10)
			s.publishes("new", 2, 20)
			s.sets("old", 1, 30, 2)
			s.sees("new", 40)
		}, nil},
		{"a change whose reply was lost", func(s *story) {
			s.holds("A", 0, 1)
			s.sets("new", 0, 10, 0)
			s.event("A", api.EventUpdated, 1, "")
			s.sees("", 20)
			s.sees("new", 30)
		}, nil},
		{"an older value brought back", func(s *story) {
			s.holds("A", 0, 1)
			s.publishes("old", 1, 10)
			s.publishes("new", 2, 20)
			s.sets("old", 1, 30, 0)
			s.sees("old", 40)
		}, []string{"changes"}},
		{"an older TTL brought back", func(s *story) {
			s.holds("A", 0, 1)
			s.setsTTL(3000, 2, 10, api.Renewal{LeaseMs: 3000, TTLMs: 3000, Seq: 2})
			s.setsTTL(2000, 1, 20, api.Renewal{LeaseMs: 2990, TTLMs: 2000, Seq: 2})
		}, []string{"changes"}},
		{"an acknowledged change that was lost", func(s *story) {
			s.holds("A", 0, 1)
			s.publishes("first", 1, 10)
			s.sets("second", 0, 10, 1)
		}, []string{"changes"}},
		{"a change applied twice", func(s *story) {
			s.holds("A", 0, 1)
			s.publishes("new", 1, 10)
			s.publishes("new", 1, 20)
		}, []string{"model"}},
		{"a change with no event", func(s *story) {
			s.holds("A", 0, 1)
			s.sets("new", 1, 10, 1)
		}, []string{"changes"}},
		{"a deadline that moves back", func(s *story) {
			s.holds("A", 0, 1)
			s.setsTTL(500, 1, 10, api.Renewal{LeaseMs: 500, TTLMs: 500, Seq: 1})
		}, []string{"deadlines"}},
		{"a wrong place in the queue", func(s *story) {
			s.holds("A", 0, 1)
			s.acquire("B", 10, 0, nil)
			s.event("B", api.EventQueued, 0, "")
			view := &api.ClaimView{State: api.ClaimWaiting, Lock: storyLock, Position: 2}
			s.call(20, 21, api.Call{Claim: &api.IDRequest{ID: "B"}}, &api.Answer{Claim: view})
		}, []string{"linearizable"}},
		{"a falling token", func(s *story) {
			s.holds("A", 0, 2)
			s.releases("A", 10)
			s.holds("B", 20, 1)
		}, []string{"tokens", "model"}},
		{"a repeat applied twice", func(s *story) {
			s.holds("A", 0, 1)
			s.releases("A", 10)
			s.holds("A", 20, 2)
		}, []string{"tokens", "model"}},
		{"a release that nobody sent", func(s *story) {
			s.holds("A", 0, 1)
			s.event("A", api.EventEnded, 0, api.ReasonReleased)
		}, []string{"model"}},
		{"a waiter passed over", func(s *story) {
			s.holds("A", 0, 1)
			s.acquire("B", 10, 0, nil)
			s.event("B", api.EventQueued, 0, "")
			s.releases("A", 20)
			s.holds("C", 30, 2)
		}, []string{"model"}},
		{"a stale read", staleRead, []string{"linearizable"}},
		{"a free lock called busy", func(s *story) { s.acquire("A", 0, 1, refusalOf(api.CodeBusy)) }, []string{"linearizable"}},
		{"a session that lives again", func(s *story) {
			renew := api.Call{RenewSession: &api.IDRequest{ID: "S"}}
			s.call(0, 1, renew, refusalOf(api.CodeEnded))
			s.call(10, 11, renew, &api.Answer{RenewSession: &api.SessionRenewal{LeaseMs: 1000}})
		}, []string{"sessions"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			var s story
			test.tell(&s)
			s.wantObjections(t, test.want)
		})
	}
}

func (s *story) wantObjections(t *testing.T, want []string) {
	f := gather(s.ops)
	_, err := checkLinearizable(f, &s.history)
	err = errors.Join(checkAnswers(f, &s.history), err)
	var got []string
	if err != nil {
		got = checkersIn(err.Error())
	}
	if strings.Join(got, " ") != strings.Join(want, " ") {
		t.Errorf("%v objected, want %v: %v", got, want, err)
	}
}

func TestCounterNoticesALostUpdate(t *testing.T) {
	for second, wantLost := range map[uint64]bool{7: true, 8: false} {
		cs := newCounters()
		cs.increment("a", 7, func() { cs.increment("a", second, func() {}) })
		if _, err := cs.check(); (err != nil) != wantLost {
			t.Errorf("token %d wrote while token 7 was at work: got %v", second, err)
		}
	}
}

func TestTooLittleTrafficFails(t *testing.T) {
	var s story
	s.holds("A", 0, 1)
	if checkTraffic(gather(s.ops), &s.history) == nil {
		t.Error("one grant passed for a round")
	}
}

func TestFailureIsDrawn(t *testing.T) {
	var s story
	staleRead(&s)
	f, file := gather(s.ops), filepath.Join(t.TempDir(), "picture.html")
	suspect, _ := checkLinearizable(f, &s.history)
	first, err := suspect.draw(f, file)
	if err != nil || !strings.Contains(first, "validate") {
		t.Errorf("the blame fell on %q: %v", first, err)
	}
	if picture, err := os.ReadFile(file); err != nil || !strings.Contains(string(picture), "step 2: A ended released") {
		t.Errorf("the picture lacks the release: %v", err)
	}
}
