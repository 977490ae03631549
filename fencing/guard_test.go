package fencing_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/must"
)

func nothing() error { return nil }

// occupy starts a write that lasts until finish is called. It is for a synctest bubble.
func occupy(t *testing.T, guard *fencing.Guard, lock string, token uint64) (finish func()) {
	release := make(chan struct{})
	go func() {
		if err := guard.Write(t.Context(), lock, token, func() error { <-release; return nil }); err != nil {
			t.Error(err)
		}
	}()
	synctest.Wait()
	return func() { close(release) }
}

func TestGuardRunsOneAtATimePerLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := fencing.New()
		finish := occupy(t, guard, "a", 33)
		done := make(chan error, 1)
		go func() { done <- guard.Read(t.Context(), "a", 34, nothing) }()
		must.Do(t, guard.Write(t.Context(), "b", 1, nothing)) // would deadlock the bubble if it waited
		synctest.Wait()
		if len(done) > 0 {
			t.Error("34 read while 33 was writing")
		}
		finish()
		must.Do(t, <-done)
	})
}

func TestCancelledWaitLeavesTheFence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := fencing.New()
		finish := occupy(t, guard, "a", 33)
		ctx, cancel := context.WithTimeout(t.Context(), 1)
		defer cancel()
		if err := guard.Write(ctx, "a", 34, nothing); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
		finish()
		must.Do(t, guard.Write(t.Context(), "a", 33, nothing))
	})
}

func TestCloseWaitsForWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := fencing.New()
		finish := occupy(t, guard, "a", 33)
		closed := make(chan error, 1)
		go func() { closed <- guard.Close() }()
		synctest.Wait()
		if len(closed) > 0 {
			t.Error("Close returned during a write")
		}
		if guard.Write(t.Context(), "b", 1, nothing) == nil {
			t.Error("a closing guard took new work")
		}
		finish()
		must.Do(t, <-closed)
	})
}

func TestFailedWorkKeepsTheFenceAndFreesTheTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard, failure := fencing.New(), errors.New("half written")
		if err := guard.Write(t.Context(), "error", 34, func() error { return failure }); !errors.Is(err, failure) {
			t.Errorf("got %v, want the work's error", err)
		}
		func() {
			defer func() { _ = recover() }()
			t.Errorf("no panic, but %v", guard.Write(t.Context(), "panic", 34, func() error { panic(failure) }))
		}()
		for _, lock := range []string{"error", "panic"} {
			if err := guard.Read(t.Context(), lock, 33, nothing); !errors.Is(err, fencing.ErrStale) {
				t.Errorf("after the %s: got %v, want ErrStale", lock, err)
			}
		}
	})
}

var malformedTokens = []string{
	"abc", "0", "-1", "+7", "7.0", "1.7982156e+15", "0x10", "1_000", "7 8", "7,8", `"7"`, "７", "null",
	"9007199254740992", "18446744073709551616",
}

func TestParseToken(t *testing.T) {
	for text, want := range map[string]uint64{"1": 1, " 42\r\n": 42, "\uFEFF42\n": 42, "042": 42, "9007199254740991": api.MaxToken} {
		if got, err := fencing.ParseToken(text); got != want || err != nil {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range append([]string{"", " "}, malformedTokens...) {
		if got, err := fencing.ParseToken(text); !errors.Is(err, fencing.ErrInvalid) {
			t.Errorf("%q: got %d, %v; want ErrInvalid", text, got, err)
		}
	}
}
