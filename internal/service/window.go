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
	// requestCalls is the least that a request counts as.
	requestCalls = 4
	smallBatch   = 32
	// A request gives its room back as its calls are answered, and at the latest after
	// one of these times. Waits cost nothing while they last, so they leave sooner: the
	// times bound how fast a key can add them, to about 10,000 a second in each window.
	waitingRequest  = 100 * time.Millisecond
	waitingBatch    = 400 * time.Millisecond
	longestInWindow = time.Second
)

// windowRoom is one request's part of its key's window. A nil *windowRoom is none.
type windowRoom struct {
	window *semaphore.Weighted
	held   atomic.Int64
}

// enterWindow waits for room for the pending calls. It fails only if ctx ends.
func (x *execution) enterWindow(ctx context.Context) error {
	if !x.service.KeysOn() {
		return nil
	}
	a := x.service.accountOf(x.caller.KeyName())
	window, n := a.largeBatches, int64(min(max(len(x.pending), requestCalls), windowCalls))
	if !slices.ContainsFunc(x.pending, func(c *call) bool { return !c.onlyRenews() }) {
		window = a.renewals
	} else if len(x.pending) <= smallBatch {
		window = a.smallRequests
	}
	if err := window.Acquire(ctx, n); err != nil {
		return err
	}
	x.room = &windowRoom{window: window}
	x.room.held.Store(n)
	return nil
}

func (c *call) onlyRenews() bool {
	return c.Renew != nil || c.RenewSession != nil || c.Change != nil && c.Change.Value == nil
}

func (c *call) asksToWait() bool {
	kind, _ := KindOf(&c.Call)
	return kind != nil && kind.waitMs != nil && *kind.waitMs(&c.Call) > 0
}

// leaveLater gives the room back after a time, or when the returned function is called.
func (r *windowRoom) leaveLater(hasWaits bool) (leave func()) {
	after := longestInWindow
	if hasWaits && r.held.Load() > smallBatch {
		after = waitingBatch
	} else if hasWaits {
		after = waitingRequest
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
