package history

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

const step = 2 * time.Second

var epoch = time.Date(2026, 12, 29, 2, 0, 0, 0, time.UTC)

func at(steps int) time.Time { return epoch.Add(time.Duration(steps) * step) }

// traffic runs random claims, many of them alike, and returns their events and the
// lock's state after each step.
func traffic(seed uint64, steps int) (events []api.Event, views []api.LockView) {
	random, state := rand.New(rand.NewPCG(seed, 0)), fsm.New()
	state.Apply(1, &fsm.Entry{Term: 1, Open: true, Format: 2, Budget: 1})
	some := func(most int) time.Duration { return time.Duration(1+random.IntN(most)) * step }
	for i := range steps {
		cmd := fsm.Command{Op: fsm.OpAcquire, ID: fmt.Sprint(i), Caller: fsm.Caller{Key: "k"}, Locks: []string{"a"},
			Label: fmt.Sprint("host ", random.IntN(2)), TTL: some(12), Wait: some(20), Priority: random.Int32N(2)}
		switch random.IntN(7) {
		case 0, 1:
			cmd.Shared = true
		case 2:
			cmd.MinHold = some(15)
		case 3:
			cmd.Locks = []string{"ab", "a"}[:1+random.IntN(2)]
		case 4, 5:
			cmd = fsm.Command{Op: fsm.OpRelease, ID: fmt.Sprint(i - 1 - random.IntN(8)), Caller: cmd.Caller}
		}
		state.Apply(1, &fsm.Entry{Term: 1, Format: 2, Time: at(i).Sub(epoch), Wall: at(i).UnixMicro(), Budget: 1000, MaxClaims: 1000, Commands: []fsm.Command{cmd}})
		views = append(views, state.Lock("a"))
	}
	all, _ := state.Events(0)
	return slices.Collect(all), views
}

// replay feeds events to a Replay, with a gap wherever revisions are missing.
func replay(when time.Time, events []api.Event, now *api.LockView) Moment {
	r := NewReplay("a", when)
	var last api.Event
	for _, e := range events {
		if e.Revision != last.Revision+1 {
			r.Add(Entry{Gap: &Gap{From: last.Time, To: e.Time, Revision: e.Revision}})
		}
		r.Add(Entry{Event: e})
		last = e
	}
	return r.Finish(now)
}

func TestReplayAgreesWithTheState(t *testing.T) {
	for seed := range uint64(20) {
		events, views := traffic(seed, 100)
		for _, cut := range []int{0, len(events) / 3, len(events) - 3} {
			for i, view := range views {
				var got, want []string
				for _, h := range view.Holders {
					want = append(want, fmt.Sprint(h.Token, h.Mode, h.Label, h.Key, h.Ended))
				}
				for _, w := range view.Waiters {
					want = append(want, fmt.Sprint(0, w.Mode, w.Label, w.Key, false))
				}
				m := replay(at(i), events[cut:], &views[len(views)-1])
				for _, c := range slices.Concat(m.Holders, m.Waiters) {
					got = append(got, fmt.Sprint(c.Token, c.Mode, c.Label, c.Key, c.Ended))
				}
				slices.Sort(got)
				slices.Sort(want)
				if cut > 0 && at(i).Before(events[cut].Time) {
					if m.Doubt != InGap {
						t.Fatalf("seed %d, cut %d, step %d: the doubt is %d", seed, cut, i, m.Doubt)
					}
				} else if m.Doubt != NoDoubt || !slices.Equal(got, want) {
					t.Fatalf("seed %d, cut %d, step %d: doubt %d\n got %q\nwant %q", seed, cut, i, m.Doubt, got, want)
				}
			}
		}
	}
}

func TestDoubts(t *testing.T) {
	event := func(revision uint64, steps int, what api.EventType, lock string, held int) api.Event {
		return api.Event{Revision: revision, Time: at(steps), Type: what, Locks: []string{lock}, Mode: api.Exclusive, Token: 7, HeldMs: int64(held) * step.Milliseconds()}
	}
	granted, ended := event(1, 10, api.EventGranted, "a", 0), event(9, 50, api.EventEnded, "a", 40)
	other := func(revision uint64, steps int) api.Event { return event(revision, steps, api.EventGranted, "b", 0) }
	owned := func(e api.Event, token uint64) api.Event {
		e.Owner, e.Token = "thread 1", token
		return e
	}
	brief := []api.Event{other(8, 40), owned(event(9, 41, api.EventGranted, "a", 0), 7), owned(event(10, 42, api.EventEnded, "a", 1), 7)}
	for name, c := range map[string]struct {
		at      int
		events  []api.Event
		doubt   Doubt
		holders int
	}{
		"before the cluster's first event":    {5, []api.Event{granted}, NoDoubt, 0},
		"before a gap":                        {15, []api.Event{granted, other(2, 20), ended}, NoDoubt, 1},
		"in a gap that a hold spans":          {30, []api.Event{granted, other(2, 20), ended}, InGap, 1},
		"in a gap that hides the hold's end":  {30, []api.Event{granted, other(9, 50)}, InGap, 0},
		"after a gap, known by its end":       {45, []api.Event{granted, other(8, 40), ended}, NoDoubt, 1},
		"after a gap, with no word of a hold": {45, []api.Event{granted, other(8, 40), other(9, 50)}, LongClaims, 0},
		"after a gap, with only a new value":  {45, []api.Event{other(8, 40), event(9, 50, api.EventUpdated, "a", 0)}, LongClaims, 0},
		"after a gap, with only a re-entry":   {45, append(slices.Clone(brief), other(11, 50)), LongClaims, 0},
		"after a gap, between two owners":     {45, append(slices.Clone(brief), owned(event(11, 50, api.EventGranted, "a", 0), 8)), NoDoubt, 0},
		"after the end of the file":           {60, []api.Event{granted}, AfterEnd, 1},
	} {
		if m := replay(at(c.at), c.events, nil); m.Doubt != c.doubt || len(m.Holders) != c.holders {
			t.Errorf("%s: got %+v", name, m)
		}
	}
}
