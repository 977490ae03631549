package proposer

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/fsm"
)

func as(key string, cmd fsm.Command) fsm.Command {
	cmd.Caller.Key = key
	return cmd
}

func TestAKeyHasItsTurnBehindAnyFlood(t *testing.T) {
	for name, cmd := range map[string]fsm.Command{
		"renewals": {Op: fsm.OpRenew, ID: "id"}, "releases": release("id"), "acquires": acquire("id", "a"), "reads": {},
		"large acquires": {Op: fsm.OpAcquire, ID: "id", Locks: []string{"a"}, Value: strings.Repeat("v", 4096)},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench()
			b.queue = newQueue(1)
			for refused := false; !refused; {
				_, done := b.send(as("flood", cmd))
				refused = len(done) > 0
			}
			var quiet []*call
			for range 5 {
				c, _ := b.send(as("quiet", cmd))
				quiet = append(quiet, c)
			}
			next := b.take()
			for i, c := range quiet {
				if !slices.Contains(slices.Concat(next.commands, next.reads), &c.Request) {
					t.Fatalf("the quiet key's request %d is not in the next entry (error %v)", i, c.Err)
				}
			}
		})
	}
}

func TestABacklogFillsAnEntryOnlyWhileNoOtherKeyIsAtWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		entryOfAFlood := func() int {
			for range 3000 {
				b.send(as("flood", release("id")))
			}
			return len(b.take().commands)
		}
		alone := entryOfAFlood()
		b.send(as("quiet", fsm.Command{}))
		shared := entryOfAFlood()
		time.Sleep(sharedFor)
		if later := entryOfAFlood(); shared > alone/3 || later != alone {
			t.Fatalf("entries took %d commands, then %d beside another key, and later %d", alone, shared, later)
		}
	})
}

func TestRenewalsPassTheSameKeysReleases(t *testing.T) {
	b := newBench()
	for range 10_000 {
		b.send(release("id"))
	}
	renewal, _ := b.send(fsm.Command{Op: fsm.OpRenew, ID: "holder"})
	if !slices.Contains(b.take().commands, &renewal.Request) {
		t.Fatal("the renewal is not in the next entry")
	}
}

func TestKeysTakeTurnsAtAnEntrysBudget(t *testing.T) {
	b := newBench()
	for i := range 50 {
		b.send(as("flood", acquire(fmt.Sprint(i), fmt.Sprint(i))))
	}
	_, done := b.send(as("quiet", acquire("quiet", "quiet")))
	for range 2 {
		b.apply(b.take(), 1) // which is one command
	}
	if len(done) == 0 {
		t.Fatal("the quiet key's acquire still waits after two entries")
	}
}

func TestManyKeysAllGetATurn(t *testing.T) {
	const keys = 3 * laneBytes / turnBytes / 2
	b := newBench()
	for key := range keys {
		for range 50 {
			b.send(as(fmt.Sprint(key), release("id")))
		}
	}
	served := map[string]bool{}
	for range 2 {
		for _, req := range b.take().commands {
			served[req.Command.Caller.Key] = true
		}
	}
	if len(served) != keys {
		t.Fatalf("two entries served %d keys of %d", len(served), keys)
	}
}

func TestWithoutABacklogKeysKeepTheOrderOfArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		var sent []*Request
		for _, key := range []string{"a", "b", "a", "c", "b"} {
			c, _ := b.send(as(key, acquire("id", "lock")))
			sent = append(sent, &c.Request)
			time.Sleep(time.Microsecond)
		}
		if !slices.Equal(b.take().commands, sent) {
			t.Fatal("the entry has them in another order")
		}
	})
}
