package proposer

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/raft/internal/outcome"
)

// bench is a reign with no Raft: the test says when each entry applies.
type bench struct {
	*Proposer
	state *fsm.State
	now   time.Duration
}

func newBench() *bench {
	b := &bench{Proposer: New(Config{}, 1), state: fsm.New()}
	b.state.Apply(1, &fsm.Entry{Term: 1, Open: true, Budget: 1})
	return b
}

// call is a Request with its outcome.
type call struct {
	Request
	Err    error
	Result fsm.Result
	Lease  time.Duration
	done   chan *call
}

func (c *call) Finish(result fsm.Result, lease time.Duration) {
	c.Result, c.Lease = result, lease
	c.done <- c
}

func (c *call) Fail(err error) {
	c.Err = err
	c.done <- c
}

func (b *bench) send(cmd fsm.Command) (*call, chan *call) {
	c := &call{done: make(chan *call, 1)}
	c.Command, c.Receiver = &cmd, c
	b.Submit(slices.Values([]*Request{&c.Request}))
	return c, c.done
}

func (b *bench) apply(p *proposal, budget int) {
	p.entry.Term, p.entry.Time, p.entry.Budget, p.entry.MaxClaims = 1, b.now, budget, 100
	out := b.state.Apply(1, &p.entry)
	b.deliver(p, &out)
}

func (b *bench) step() { b.apply(b.take(), entryBudget) }

func acquire(id, lock string) fsm.Command {
	return fsm.Command{Op: fsm.OpAcquire, ID: id, Locks: []string{lock}, TTL: time.Minute, Wait: time.Hour}
}

func release(id string) fsm.Command { return fsm.Command{Op: fsm.OpRelease, ID: id} }

func TestWaiterIsGrantedOnlyWhileARequestIsOpen(t *testing.T) {
	for _, c := range []struct {
		name    string
		between func(b *bench, first *call)
		granted bool
	}{
		{"its request is open", func(*bench, *call) {}, true},
		{"its request left", func(_ *bench, first *call) { first.Abandon() }, false},
		{"a duplicate came and left", func(b *bench, _ *call) {
			duplicate, _ := b.send(acquire("waiter", "a"))
			b.step()
			duplicate.Abandon()
		}, true},
		{"a repeat was queued as it left", func(b *bench, first *call) {
			b.send(acquire("waiter", "a"))
			first.Abandon()
			b.step()
		}, true},
		{"its repeat left while in flight", func(b *bench, first *call) {
			first.Abandon()
			repeat, _ := b.send(acquire("waiter", "a"))
			p := b.take()
			repeat.Abandon()
			b.apply(p, entryBudget)
		}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBench()
			b.send(acquire("holder", "a"))
			first, _ := b.send(acquire("waiter", "a"))
			b.step()
			c.between(b, first)
			b.send(release("holder"))
			b.step()
			if got := b.state.Stats().Holders == 1; got != c.granted {
				t.Fatalf("granted is %t, want %t", got, c.granted)
			}
		})
	}
}

func TestEachRequestsLeaseCountsFromItsOwnEntry(t *testing.T) {
	b := newBench()
	b.send(acquire("holder", "a"))
	_, early := b.send(acquire("waiter", "a"))
	b.step()
	b.now = 3 * time.Second
	_, late := b.send(acquire("waiter", "a"))
	b.step()
	b.now = 10 * time.Second
	b.send(release("holder"))
	b.step()
	if e, l := (<-early).Lease, (<-late).Lease; e != 70*time.Second || l != 67*time.Second {
		t.Fatalf("the leases are %v and %v, want 1m10s and 1m7s", e, l)
	}
}

func TestEndOfATermKeepsUnknownApartFromNotApplied(t *testing.T) {
	b := newBench()
	b.send(acquire("holder", "a"))
	_, parked := b.send(acquire("waiter", "a"))
	b.step()
	_, inFlight := b.send(release("holder"))
	p := b.take()
	_, queued := b.send(acquire("other", "b"))
	b.end(p)
	_, late := b.send(acquire("late", "c"))
	for done, want := range map[chan *call]error{parked: outcome.ErrUnknown, inFlight: outcome.ErrUnknown, queued: outcome.ErrNotApplied, late: outcome.ErrNotApplied} {
		if req := <-done; !errors.Is(req.Err, want) {
			t.Errorf("%s: got %v, want %v", req.Command.ID, req.Err, want)
		}
	}
}

func TestDeferredCommandsKeepTheirOrder(t *testing.T) {
	b := newBench()
	var answers []chan *call
	for _, name := range []string{"a", "b", "c", "d"} {
		_, done := b.send(acquire(name, name))
		answers = append(answers, done)
		if name == "c" {
			b.apply(b.take(), 1)
		}
	}
	if b.QueueLength() != 3 {
		t.Fatalf("%d are queued, want two deferred and one new", b.QueueLength())
	}
	b.step()
	var tokens []uint64
	for _, done := range answers {
		tokens = append(tokens, (<-done).Result.Token)
	}
	if !slices.Equal(tokens, []uint64{1, 2, 3, 4}) {
		t.Fatalf("the tokens are %v", tokens)
	}
}

func TestRenewalsPassAFullQueue(t *testing.T) {
	b := newBench()
	for shed := false; !shed; {
		_, done := b.send(acquire("flood", "a"))
		if shed = len(done) > 0; shed && !errors.Is((<-done).Err, ErrOverloaded) || b.QueueLength() > maxWork {
			t.Fatalf("with %d queued, the flood is not shed", b.QueueLength())
		}
	}
	renewal, _ := b.send(fsm.Command{Op: fsm.OpRenew, ID: "holder"})
	if p := b.take(); renewal.Err != nil || p.commands[0] != &renewal.Request {
		t.Fatalf("the renewal is not first in the next entry (error %v)", renewal.Err)
	}
}

func TestDisconnectOutlastsASpentBudget(t *testing.T) {
	b := newBench()
	b.send(acquire("writer", "a"))
	b.send(acquire("holder", "b"))
	for _, id := range []string{"r1", "r2", "r3", "r4"} {
		reader := acquire(id, "a")
		reader.Shared = true
		b.send(reader)
	}
	first, _ := b.send(acquire("first", "b"))
	second, _ := b.send(acquire("second", "b"))
	b.step()
	b.send(release("writer"))
	b.apply(b.take(), 1) // which leaves readers to be granted
	first.Abandon()
	second.Abandon()
	b.apply(b.take(), 1)
	b.send(release("holder"))
	b.step()
	if holders := b.state.Lock("b").Holders; len(holders) > 0 {
		t.Fatalf("a waiter with no open request was granted: %+v", holders)
	}
}
