package service

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Each call costs processor time on every node that it passes, even if it is only
// refused. A key may therefore have only so many calls in progress on a node. Its
// further requests wait, in order, and so slow their senders down. Renewals, other
// small requests and large batches have a window each, so that a key's own flood
// does not hold up its renewals either.

const (
	// windowCalls is more than one log entry takes, so a lone key loses no throughput.
	windowCalls = 4096
	smallBatch  = 32
	// longestInWindow is when a request gives back the room of its unanswered calls.
	longestInWindow = time.Second
	// sharedFor is how long a node counts as shared after a second key's request. It
	// spans the time between a quiet key's renewals.
	sharedFor = 30 * time.Second
)

// pace says how tightly the windows hold a key.
type pace struct {
	// requestCalls is the least that a request counts as.
	requestCalls int
	// Waits cost nothing while they last, so a small request or a batch that has any
	// gives its room back after this long. That bounds how fast a key can add waits.
	waitingRequest, waitingBatch time.Duration
}

var (
	alonePace  = pace{1, 50 * time.Millisecond, 100 * time.Millisecond}
	sharedPace = pace{16, 50 * time.Millisecond, longestInWindow}
)

// sharing notices when several keys use a node.
type sharing struct {
	last  atomic.Pointer[account]
	until atomic.Pointer[time.Time]
}

// paceFor notes a key's request.
func (s *sharing) paceFor(a *account) pace {
	if last := s.last.Load(); last != a {
		if s.last.Store(a); last != nil {
			s.until.Store(new(time.Now().Add(sharedFor)))
		}
	}
	if until := s.until.Load(); until != nil && time.Until(*until) > 0 {
		return sharedPace
	}
	return alonePace
}

// windowRoom is one request's part of its key's window. A nil *windowRoom is none.
type windowRoom struct {
	window *semaphore.Weighted
	held   atomic.Int64
	pace   pace
}

// enterWindow waits for room for the pending calls. It fails only if ctx ends.
func (x *execution) enterWindow(ctx context.Context) error {
	if !x.service.KeysOn() {
		return nil
	}
	a := x.service.accountOf(x.caller.KeyName())
	pace := x.service.sharing.paceFor(a)
	window, n := a.largeBatches, int64(min(max(len(x.pending), pace.requestCalls), windowCalls))
	if !slices.ContainsFunc(x.pending, func(c *call) bool { return !c.onlyRenews() }) {
		window = a.renewals
	} else if len(x.pending) <= smallBatch {
		window = a.smallRequests
	}
	if err := window.Acquire(ctx, n); err != nil {
		return err
	}
	x.room = &windowRoom{window: window, pace: pace}
	x.room.held.Store(n)
	return nil
}

func (c *call) onlyRenews() bool {
	return c.Renew != nil || c.RenewSession != nil || c.Change != nil && c.Change.Value == nil
}

func (c *call) asksToWait() bool { return AsksToWait(&c.Call) }

// leaveLater gives the room back after a time, or when the returned function is called.
func (r *windowRoom) leaveLater(hasWaits bool) (leave func()) {
	after := longestInWindow
	if hasWaits && r.held.Load() > smallBatch {
		after = r.pace.waitingBatch
	} else if hasWaits {
		after = r.pace.waitingRequest
	}
	timer := time.AfterFunc(after, func() { r.giveBack(windowCalls) })
	return func() {
		timer.Stop()
		r.giveBack(windowCalls)
	}
}

// giveBack returns the room of n calls, or what is left of it.
func (r *windowRoom) giveBack(n int64) {
	if r == nil {
		return
	}
	if before := r.held.Add(-n) + n; before > 0 {
		r.window.Release(min(before, n))
	}
}

// enterRedisWindow waits for room for a batch, which counts as a call for each of
// its commands and each KiB. It fails if ctx ends, or after noLeaderTimeout.
func (s *Service) enterRedisWindow(ctx context.Context, caller *Caller, commands, size int) (leave func(), ok bool) {
	if !s.KeysOn() {
		return func() {}, true
	}
	a, n := s.accountOf(caller.KeyName()), int64(min(commands+size>>10, windowCalls/4))
	s.sharing.paceFor(a) // so that other keys' native calls count this one
	if !a.redisBatches.TryAcquire(n) {
		ctx, cancel := context.WithTimeout(ctx, noLeaderTimeout)
		defer cancel()
		if a.redisBatches.Acquire(ctx, n) != nil {
			return nil, false
		}
	}
	return func() { a.redisBatches.Release(n) }, true
}
