package fsm_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/picketlock/picket/fsm"
)

const (
	// serverBudget is the budget that package raft gives each entry.
	serverBudget = 10_000
	// fullQueue leaves a little room under the limit of 100,000 claims on a lock.
	fullQueue = 99_800
	forever   = 7 * 24 * time.Hour
)

// rig builds large states quickly, and fails on any result but the expected.
type rig struct {
	tb      testing.TB
	state   *fsm.State
	now     time.Duration
	ids     int
	session string
	room    int // for more claims in that session
}

func newRig(tb testing.TB) *rig { return newRigOfFormat(tb, fsm.MaxFormat) }

func newRigOfFormat(tb testing.TB, format int) *rig {
	r := &rig{tb: tb, state: fsm.New()}
	r.state.Apply(1, &fsm.Entry{Format: format, Term: 1, Open: true, Budget: serverBudget})
	return r
}

func (r *rig) apply(cmds ...fsm.Command) fsm.Output {
	return r.state.Apply(1, &fsm.Entry{Term: 1, Time: r.now, Budget: serverBudget, MaxClaims: 2_000_000, Commands: cmds})
}

// must applies a command that is to be done or queued, and returns its id.
func (r *rig) must(cmd fsm.Command) string {
	if result := r.apply(cmd).Results[0]; result.Refusal != nil || result.Deferred {
		r.tb.Fatalf("%+v: %s", cmd, describe(result))
	}
	return cmd.ID
}

func (r *rig) id() string {
	r.ids++
	return strconv.Itoa(r.ids)
}

func (r *rig) claim(locks ...string) fsm.Command {
	return fsm.Command{Op: fsm.OpAcquire, ID: r.id(), Locks: locks, TTL: forever, Wait: forever}
}

// owned gives a claim a new owner.
func (r *rig) owned(cmd fsm.Command) fsm.Command {
	if r.room--; r.room < 0 {
		r.session, r.room = r.must(fsm.Command{Op: fsm.OpOpenSession, ID: r.id(), TTL: forever}), 1000
	}
	cmd.Session, cmd.Owner = r.session, cmd.ID
	return cmd
}

// holding gives a claim a new owner that first takes another lock, which a
// rival then queues for. It returns the ids of those two claims as well.
func (r *rig) holding(cmd fsm.Command) (_ fsm.Command, others []string) {
	cmd = r.owned(cmd)
	held := r.claim("held/" + cmd.ID)
	held.Session, held.Owner = cmd.Session, cmd.Owner
	heldID := r.must(held)
	return cmd, []string{r.must(r.claim(held.Locks...)), heldID}
}

func release(id string) fsm.Command { return fsm.Command{Op: fsm.OpRelease, ID: id} }

func reader(cmd fsm.Command) fsm.Command {
	cmd.Shared = true
	return cmd
}

func (r *rig) names(n int) (names []string) {
	for range n {
		names = append(names, r.id())
	}
	return names
}

func (r *rig) fillSession(locks func() []string, owner string) string {
	session := r.must(fsm.Command{Op: fsm.OpOpenSession, ID: r.id(), TTL: forever})
	for range 10_000 {
		cmd := r.claim(locks()...)
		cmd.Session, cmd.Owner = session, owner
		r.must(cmd)
	}
	return session
}

// chain makes owners that each hold a link and wait for the one before. It
// returns the claim that would close the cycle, then others that close none but
// need a search along the whole chain.
func (r *rig) chain(links, claims int) (joiners []fsm.Command) {
	link := func(i int) string { return fmt.Sprint("link/", i) }
	first, closer := r.owned(r.claim(link(0))), r.claim(link(links))
	closer.Session, closer.Owner = first.Session, first.Owner
	r.must(first)
	joiners = append(joiners, closer)
	for i := range links {
		held := r.owned(r.claim(link(i + 1)))
		wait := r.claim(link(i))
		wait.Session, wait.Owner = held.Session, held.Owner
		r.must(held)
		r.must(wait)
	}
	for range claims {
		cmd, _ := r.holding(r.claim(link(links)))
		for range 200 { // too many to rule a cycle out from this end
			r.must(r.claim("held/" + cmd.ID))
		}
		joiners = append(joiners, cmd)
	}
	return joiners
}

// queueKinds make one waiter for the lock "hot", with whatever claims must
// exist before it.
var queueKinds = []struct {
	name string
	make func(r *rig) (waiter fsm.Command, others []string)
}{
	{"exclusive", func(r *rig) (fsm.Command, []string) { return r.claim("hot"), nil }},
	{"semaphore", func(r *rig) (fsm.Command, []string) {
		cmd := r.claim("hot")
		cmd.Shared, cmd.Limit = true, 1
		return cmd, nil
	}},
	// Each takes more than half of the limit, so one release admits one waiter.
	{"permits", func(r *rig) (fsm.Command, []string) {
		cmd := r.claim("hot")
		cmd.Shared, cmd.Limit, cmd.Permits = true, 1000, int32(501+r.ids*7919%500)
		return cmd, nil
	}},
	{"priority", func(r *rig) (fsm.Command, []string) {
		cmd := r.claim("hot")
		cmd.Priority = int32(r.ids * 7919 % 1000)
		return cmd, nil
	}},
	{"two-locks", func(r *rig) (fsm.Command, []string) { return r.claim("hot", "also hot"), nil }},
	// Somebody waits for each of these owners, so each needs a search for a cycle.
	{"deadlock-check", func(r *rig) (fsm.Command, []string) { return r.holding(r.claim("hot")) }},
	{"deadlock-check-two-locks", func(r *rig) (fsm.Command, []string) { return r.holding(r.claim("hot", "also hot")) }},
}

// BenchmarkQueue keeps a queue at a steady length. Each round adds two
// waiters, cancels one from the middle and hands the lock over once; the three
// steps are timed apart, as medians. Compare the two lengths of each kind.
func BenchmarkQueue(b *testing.B) {
	for _, kind := range queueKinds {
		for _, length := range []int{100, fullQueue} {
			b.Run(fmt.Sprintf("%s/waiters=%d", kind.name, length), func(b *testing.B) {
				q := &steadyQueue{rig: newRig(b), make: kind.make, others: map[string][]string{}}
				for range length + 1 {
					q.enqueue()
				}
				q.holder, q.enqueues = q.waiters[0], nil
				for b.Loop() {
					q.enqueue()
					q.enqueue()
					q.cancel()
					q.handOver()
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(median(q.enqueues), "ns/enqueue")
				b.ReportMetric(median(q.cancels), "ns/cancel")
				b.ReportMetric(median(q.handOvers), "ns/hand-over")
			})
		}
	}
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}

type steadyQueue struct {
	*rig
	make    func(*rig) (fsm.Command, []string)
	holder  string
	waiters []string            // and some that have since been granted
	others  map[string][]string // has a key for each live claim on "hot"

	enqueues, cancels, handOvers []time.Duration
}

func (q *steadyQueue) enqueue() {
	cmd, others := q.make(q.rig)
	start := time.Now()
	q.must(cmd)
	q.enqueues = append(q.enqueues, time.Since(start))
	q.waiters, q.others[cmd.ID] = append(q.waiters, cmd.ID), others
}

func (q *steadyQueue) cancel() {
	for {
		i, last := q.ids*7919%len(q.waiters), len(q.waiters)-1
		id := q.waiters[i]
		q.waiters[i], q.waiters = q.waiters[last], q.waiters[:last]
		if _, live := q.others[id]; live && id != q.holder {
			q.release(id, &q.cancels)
			return
		}
	}
}

func (q *steadyQueue) handOver() {
	q.holder = q.release(q.holder, &q.handOvers).ID
}

// release returns the one wait that it must end.
func (q *steadyQueue) release(id string, times *[]time.Duration) fsm.Settlement {
	start := time.Now()
	out := q.apply(release(id))
	*times = append(*times, time.Since(start))
	if len(out.Settled) != 1 {
		q.tb.Fatalf("a release ended %d waits", len(out.Settled))
	}
	for _, other := range q.others[id] {
		q.must(release(other))
	}
	delete(q.others, id)
	return out.Settled[0]
}
