package service

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// Go's scheduler shares the processors among goroutines, not among keys. A key
// with hundreds of requests that each need milliseconds would put every other
// goroutine, Raft's too, behind all of them. Such work therefore needs a turn, and
// a key has turns for only half of the processors.

// maxTurn ends a turn whose holder is stuck.
const maxTurn = 250 * time.Millisecond

// account is what a node keeps for a key's name, across reloads of the keys file.
type account struct {
	turns chan struct{} // has an element for each turn in progress
	rate  atomic.Pointer[rate.Limiter]
	// These are its windows: see window.go.
	renewals, smallRequests, largeBatches, redisBatches *semaphore.Weighted
}

func (s *Service) accountOf(key string) *account {
	a, ok := s.accounts.Load(key)
	if !ok {
		a, _ = s.accounts.LoadOrStore(key, &account{
			turns:    make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)),
			renewals: semaphore.NewWeighted(windowCalls), smallRequests: semaphore.NewWeighted(windowCalls), largeBatches: semaphore.NewWeighted(windowCalls),
			redisBatches: semaphore.NewWeighted(windowCalls),
		})
	}
	return a.(*account)
}

type turn struct {
	of      *account
	timeout *time.Timer
}

// TakeTurn waits for a turn of the caller's key, unless the caller has one. If it
// has to wait, it first calls beforeWait, which may be nil. It returns false if ctx
// ends first. The work must then be dropped, or a key could have all its requests
// run at once by cancelling them.
func (c *Caller) TakeTurn(ctx context.Context, beforeWait func()) bool {
	if c.service == nil || c.turn.Load() != nil {
		return true
	}
	a := c.service.accountOf(c.KeyName())
	select {
	case a.turns <- struct{}{}:
	default:
		if beforeWait != nil {
			beforeWait()
		}
		select {
		case a.turns <- struct{}{}:
		case <-ctx.Done():
			return false
		}
	}
	t := &turn{a, time.AfterFunc(maxTurn, func() { <-a.turns })}
	c.turn.Swap(t).end() // in case another goroutine of the request took one meanwhile
	return true
}

// EndTurn ends the caller's turn, if it has one. A read's turn lasts while its
// answer is encoded, so a front must call this before it writes to the network,
// and when the request ends.
func (c *Caller) EndTurn() {
	if c.turn.Load() != nil {
		c.turn.Swap(nil).end()
	}
}

func (t *turn) end() {
	if t != nil && t.timeout.Stop() {
		<-t.of.turns
	}
}
