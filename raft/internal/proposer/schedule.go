package proposer

import (
	"context"
	"time"

	"github.com/picketlock/picket/fsm"
)

const (
	// While a deadline exists, the leader commits at least this often. If it
	// dies, the cluster clock loses the time since its last entry.
	maxTick = 180 * time.Millisecond
	// minTick lets deadlines that are close together share an entry.
	minTick = 5 * time.Millisecond
	// batchDelay is how long acquires that would only join a queue wait for
	// other commands. On a busy lock they then share the entry of the next
	// release, so passing the lock on takes one commit and not two.
	batchDelay = 5 * time.Millisecond
	// maxDelayed is the most acquires that are held back in that way.
	maxDelayed = 64
)

// awaitWork returns true when an entry is due, or false if ctx ends first.
func (p *Proposer) awaitWork(ctx context.Context) bool {
	for ctx.Err() == nil {
		due, ok := p.nextEntry()
		var timeUp <-chan time.Time
		if ok {
			if due <= 0 {
				return true
			}
			timeUp = time.After(due)
		}
		select {
		case <-p.wake:
		case <-timeUp:
		case <-ctx.Done():
		}
	}
	return false
}

// nextEntry says how soon an entry is due, if one is.
func (p *Proposer) nextEntry() (due time.Duration, ok bool) {
	p.config.State.Read(func(s *fsm.State) {
		var at time.Duration
		if at, ok = s.NextDeadline(); at > s.Now() {
			at = min(max(at, s.Now()+minTick), s.Now()+maxTick)
		}
		due = at - p.clock.now()

		p.mu.Lock()
		defer p.mu.Unlock()
		work := &p.queue.work
		if len(p.left) > 0 || len(p.arrived) > 0 || len(p.redis.active) > 0 || p.queue.len() > work.len || work.len > maxDelayed {
			due, ok = 0, true
			return
		}
		for req := range work.all {
			if !s.WouldQueue(req.Command) {
				due, ok = 0, true
				return
			}
			// A lock is held, so there is a deadline.
			due, ok = min(due, batchDelay-time.Since(req.submitted)), true
		}
	})
	return due, ok
}
