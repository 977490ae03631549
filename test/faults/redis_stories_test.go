package faults

import (
	"testing"

	"github.com/picketlock/picket/api"
)

// takesKey is an attempt to create a Redis key.
func (s *story) takesKey(owner string, sent int64, answer *api.Answer) {
	s.acquire(owner, sent, sent+1, answer)
	s.ops[len(s.ops)-1].Redis = true
}

// keyEvent is an event as a key has it: with a token, and no claim's label.
func (s *story) keyEvent(what api.EventType, token uint64, why api.Reason) {
	s.event("", what, token, why)
	s.events[len(s.events)-1].Event.Locks = []string{storyLock}
}

func (s *story) holdsKey(owner string, sent int64, token uint64) {
	s.takesKey(owner, sent, grantOf(token))
	s.keyEvent(api.EventGranted, token, "")
}

func (s *story) adds(counter string, add, sent int64, result outcome, value int64) {
	s.counts = append(s.counts, count{
		Counter: counter, Private: counter != "shared", Add: add, Sent: millis(sent), Received: millis(sent + 1), Outcome: result, Value: value,
	})
}

func TestCheckersJudgeKnownRedisHistories(t *testing.T) {
	for _, test := range []struct {
		name string
		tell func(s *story)
		want []string
	}{
		{"a key that expires on time", func(s *story) {
			s.holdsKey("K", 0, 1)
			s.keyEvent(api.EventEnded, 1, api.ReasonExpired)
			s.holds("A", 1000, 2)
		}, nil},
		{"a key that expires early", func(s *story) {
			s.holdsKey("K", 0, 1)
			s.keyEvent(api.EventEnded, 1, api.ReasonExpired)
			s.holds("A", 990, 2)
		}, []string{"overlap", "linearizable"}},
		{"a key beside a native holder", func(s *story) {
			s.holds("A", 0, 1)
			s.holdsKey("K", 10, 2)
		}, []string{"overlap", "model"}},
		{"a key whose reply was lost", func(s *story) {
			s.takesKey("K", 0, nil)
			s.keyEvent(api.EventGranted, 1, "")
			s.takesKey("L", 10, refusalOf(api.CodeBusy))
		}, nil},
		{"a key whose take was refused", func(s *story) {
			s.takesKey("K", 0, refusalOf(api.CodeBusy))
			s.keyEvent(api.EventGranted, 1, "")
		}, []string{"model"}},
		{"counters with every outcome", func(s *story) {
			for _, counter := range []string{"shared", "own"} {
				s.adds(counter, 1, 0, applied, 1)
				s.adds(counter, 1, 10, unknown, 0)
				s.adds(counter, 1, 20, notApplied, 0)
				s.adds(counter, 0, 30, applied, 2)
				s.adds(counter, 1, 40, applied, 3)
			}
		}, nil},
		{"a command applied twice", func(s *story) { s.adds("own", 7, 0, applied, 14) }, []string{"once"}},
		{"somebody else's reply", func(s *story) { s.adds("own", 7, 0, applied, 5) }, []string{"once"}},
		{"a command applied after LOADING", func(s *story) {
			for _, counter := range []string{"shared", "own"} {
				s.adds(counter, 1, 0, notApplied, 0)
				s.adds(counter, 0, 10, applied, 1)
			}
		}, []string{"once", "register"}},
		{"a command applied after a later one", func(s *story) {
			s.adds("own", 7, 0, unknown, 0)
			s.adds("own", 0, 10, applied, 0)
			s.adds("own", 0, 20, applied, 7)
		}, []string{"once"}},
		{"a lost increment", func(s *story) {
			s.adds("shared", 1, 0, applied, 1)
			s.adds("shared", 1, 10, applied, 1)
		}, []string{"register"}},
		{"a stale read", func(s *story) {
			s.adds("shared", 1, 0, applied, 1)
			s.adds("shared", 0, 10, applied, 0)
		}, []string{"register"}},
		{"a read from the future", func(s *story) {
			s.adds("shared", 0, 0, applied, 1)
			s.adds("shared", 1, 10, unknown, 0)
		}, []string{"register"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			var s story
			test.tell(&s)
			s.wantObjections(t, test.want)
		})
	}
}
