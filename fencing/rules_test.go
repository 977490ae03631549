package fencing_test

import (
	"crypto/rand"
	"errors"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/must"
)

// racers is the most callers that a test sets on one store at once.
const racers = 6

// resource is a store under one lock's name, with assertions.
type resource struct {
	t     *testing.T
	store store
	lock  string
}

func newResource(t *testing.T, s store, stock int) resource {
	t.Helper()
	must.Do(t, s.put(t.Context(), holder{unfenced: true}, stock))
	return resource{t, s, rand.Text()}
}

func (r resource) reads(token uint64, want int) {
	r.t.Helper()
	if got, err := r.store.get(r.t.Context(), holder{lock: r.lock, token: token}); err != nil || got != want {
		r.t.Fatalf("%d reads %d, %v under %q; want %d", token, got, err, r.lock, want)
	}
}

func (r resource) writes(token uint64, stock int) {
	r.t.Helper()
	if err := r.store.put(r.t.Context(), holder{lock: r.lock, token: token}, stock); err != nil {
		r.t.Fatalf("%d cannot write under %q: %v", token, r.lock, err)
	}
}

func (r resource) cannotRead(token uint64, want error) {
	r.t.Helper()
	if _, err := r.store.get(r.t.Context(), holder{lock: r.lock, token: token}); !errors.Is(err, want) {
		r.t.Fatalf("read by %d under %q: got %v, want %v", token, r.lock, err, want)
	}
}

func (r resource) cannotWrite(token uint64, want error) {
	r.t.Helper()
	if err := r.store.put(r.t.Context(), holder{lock: r.lock, token: token}, -1); !errors.Is(err, want) {
		r.t.Fatalf("write by %d under %q: got %v, want %v", token, r.lock, err, want)
	}
	if stock, err := r.store.get(r.t.Context(), holder{unfenced: true}); err != nil || stock == -1 {
		r.t.Fatalf("after the refused write by %d, the stock is %d, %v", token, stock, err)
	}
}

func testRules(t *testing.T, s store) {
	t.Run("PausedHolder", func(t *testing.T) {
		r := newResource(t, s, 2)
		r.reads(33, 2)
		r.writes(34, 1)
		r.cannotWrite(33, fencing.ErrStale)
		r.cannotRead(33, fencing.ErrStale)
		r.reads(34, 1)
	})
	t.Run("FenceCheckedOnWritesAlone", func(t *testing.T) {
		r := newResource(t, s, 1)
		r.reads(33, 1)
		r.reads(34, 1)
		r.cannotWrite(33, fencing.ErrStale)
		r.writes(34, 0)
	})
	t.Run("EqualTokenPasses", func(t *testing.T) {
		r := newResource(t, s, 0)
		r.writes(7, 1)
		r.writes(7, 2)
		r.reads(7, 2)
		r.writes(7, 2)
	})
	t.Run("SharedHoldersReadInAnyOrder", func(t *testing.T) {
		r := newResource(t, s, 0)
		r.writes(10, 5)
		r.reads(13, 5)
		r.reads(11, 5)
		r.cannotWrite(12, fencing.ErrStale) // the lower read did not lower the fence,
		r.reads(10, 5)                      // nor did the refused write raise it
	})
	t.Run("TokensCompareExactly", func(t *testing.T) {
		r := newResource(t, s, 0)
		for _, token := range []uint64{10, 1798215600000001, 1798215600000049, api.MaxToken} {
			r.writes(token-1, 1)
			r.reads(token, 1)
			r.cannotWrite(token-1, fencing.ErrStale)
			r.writes(token, 2)
			r.cannotRead(token-1, fencing.ErrStale)
		}
	})
	t.Run("NamesAreExact", func(t *testing.T) {
		r := newResource(t, s, 0)
		prefix, long := r.lock, strings.Repeat("x", api.MaxNameBytes-len(r.lock)-1)
		// Tokens fall, so a name that shared an earlier one's fence would be refused.
		for i, name := range []string{"a", "A", "á", "a\u0301", "a/b", "a%", "a_", "订单:42", "🔒", "🔑", `' OR "1"='1' --`, "?$1", long + "1", long + "2"} {
			r.lock = prefix + name
			r.writes(uint64(100-i), i)
			r.cannotWrite(uint64(99-i), fencing.ErrStale)
		}
	})
	t.Run("BadInputLeavesTheFence", func(t *testing.T) {
		r := newResource(t, s, 0)
		r.writes(5, 1)
		for _, token := range []uint64{0, api.MaxToken + 1, math.MaxInt64 + 1, math.MaxUint64} {
			r.cannotRead(token, fencing.ErrInvalid)
			r.cannotWrite(token, fencing.ErrInvalid)
		}
		for _, name := range []string{"", r.lock + " ", r.lock + "\r\n", "\uFEFF" + r.lock, "\xff", strings.Repeat("x", api.MaxNameBytes+1)} {
			resource{t, s, name}.cannotWrite(9, fencing.ErrInvalid)
		}
		r.cannotWrite(4, fencing.ErrStale)
		r.writes(5, 2)
	})
	t.Run("FirstUseRace", func(t *testing.T) { testFirstUse(t, s) })
	t.Run("SellsExactly100", func(t *testing.T) {
		if sold := sellOut(t, s, false); sold != 100 {
			t.Errorf("sold %d of 100 items", sold)
		}
	})
	t.Run("OversellsUnfenced", func(t *testing.T) {
		if sold := sellOut(t, s, true); sold <= 100 {
			t.Errorf("sold %d of 100 items with no fence, so the holders do not overlap", sold)
		}
	})
}

// testFirstUse races writers to a fence that does not exist yet. Each may only
// succeed or be stale, and the highest must have the last word.
func testFirstUse(t *testing.T, s store) {
	for range 10 {
		r := newResource(t, s, 0)
		var writers sync.WaitGroup
		start := make(chan struct{})
		for token := 1; token <= racers; token++ {
			writers.Go(func() {
				<-start
				if err := s.put(t.Context(), holder{lock: r.lock, token: uint64(token)}, token); err != nil && !errors.Is(err, fencing.ErrStale) {
					t.Errorf("token %d: %v", token, err)
				}
			})
		}
		close(start)
		writers.Wait()
		r.cannotRead(racers-1, fencing.ErrStale)
		r.reads(racers, racers)
	}
}

// sellOut sells 100 items to buyers of whom three at a time believe that they
// hold the lock, and returns the number of sales.
func sellOut(t *testing.T, s store, unfenced bool) int {
	const overlap = 3
	r := newResource(t, s, 100)
	var sold atomic.Int64
	var soldOut atomic.Bool
	for round := 0; !soldOut.Load() && !t.Failed(); round++ {
		if round > 100 {
			t.Fatal("a round's highest token made no sale")
		}
		var buyers, reading sync.WaitGroup
		reading.Add(overlap)
		for i := range overlap {
			buyers.Go(func() {
				h := holder{lock: r.lock, token: uint64(round*overlap + i + 1), unfenced: unfenced}
				stock, err := s.get(t.Context(), h)
				reading.Done()
				if round%2 == 0 {
					reading.Wait() // all pause between read and write; in other rounds they run free
				}
				if err == nil && stock == 0 {
					soldOut.Store(true)
				} else if err == nil {
					if err = s.put(t.Context(), h, stock-1); err == nil {
						sold.Add(1)
					}
				}
				if err != nil && !errors.Is(err, fencing.ErrStale) {
					t.Error(err)
				}
			})
		}
		buyers.Wait()
	}
	return int(sold.Load())
}

// testRestart checks that both numbers of a fence outlast restart. It starts no
// subtest, since what restart opens must live as long as t.
func testRestart(t *testing.T, s store, restart func()) {
	r := newResource(t, s, 0)
	r.writes(20, 1)
	r.reads(30, 1)
	restart()
	r.cannotWrite(29, fencing.ErrStale)
	r.cannotRead(19, fencing.ErrStale)
	r.reads(20, 1)
	r.writes(30, 2)
}
