package raft

import (
	"context"
	"errors"
	"slices"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/clock"
)

const (
	// entryBudget keeps one Apply to some tens of milliseconds.
	entryBudget = 10_000
	// commitTimeout ends a reign whose entry neither commits nor fails.
	commitTimeout = 5 * time.Second
	// While a deadline exists the leader commits this often, since the time
	// after its last entry is lost to the cluster's clock if it dies.
	maxTick = 180 * time.Millisecond
	// minTick lets deadlines that are close together share an entry.
	minTick = 5 * time.Millisecond
	// batchDelay is how long claims that would only join a queue wait for company.
	// On a busy lock they then share the entry of the next release, and a
	// hand-over takes one commit, not two.
	batchDelay = 5 * time.Millisecond
	maxDelayed = 64
	// transferPause is the time between tries while the lead is being moved.
	transferPause = 5 * time.Millisecond
)

// run commits entries, one at a time, until ctx ends or the lead is in doubt.
func (r *leaderTerm) run(ctx context.Context) {
	if !r.begin() {
		r.end(nil)
		return
	}
	for r.awaitWork(ctx) {
		p := r.take()
		// The clock is read after the last command was taken, so a lease never
		// starts before its caller sent the request.
		p.entry.Time = r.now()
		out, err := r.commit(&p.entry)
		switch {
		case err == nil:
			r.deliver(p, &out)
			r.publishEvents()
		case errors.Is(err, hraft.ErrLeadershipTransferInProgress):
			r.putBack(p)
			clock.Sleep(ctx, transferPause)
		case errors.Is(err, ErrNotApplied):
			r.putBack(p)
			r.end(nil)
			return
		default:
			r.end(p)
			return
		}
	}
	r.end(nil)
}

// begin opens the term, and starts the clock where the last entry left it.
func (r *leaderTerm) begin() bool {
	founding := r.node.storage.identity().Founding
	if _, err := r.commit(&fsm.Entry{Open: true, TokenFloor: founding.TokenFloor, HoldOff: founding.HoldOff}); err != nil {
		return false
	}
	r.node.Read(func(s *fsm.State) { r.base, r.revision = s.Now(), s.Revision() })
	r.began = time.Now()
	r.open.Store(true)
	return true
}

// now returns the cluster time.
func (r *leaderTerm) now() time.Duration { return r.base + time.Since(r.began) }

// commit returns what the entry gave once it has applied here.
func (r *leaderTerm) commit(entry *fsm.Entry) (fsm.Output, error) {
	n := r.node
	entry.Term, entry.Wall = r.term, n.config.Wall().UnixMicro()
	entry.Budget, entry.MaxClaims = entryBudget, n.config.MaxClaims

	// Only a failed node gives up on an entry early. One that is closing waits,
	// because Raft never resolves what it has in hand when it shuts down.
	ctx, cancel := context.WithTimeout(n.alive, commitTimeout)
	defer cancel()
	start := time.Now()
	future := n.raft.Apply(entry.Encode(), commitTimeout)
	if err := await(ctx, future); errors.Is(err, hraft.ErrNotLeader) || errors.Is(err, hraft.ErrEnqueueTimeout) {
		return fsm.Output{}, ErrNotApplied
	} else if err != nil {
		return fsm.Output{}, err
	}
	out, ok := future.Response().(fsm.Output)
	switch {
	case !ok:
		return out, errBroken
	case out.Ignored:
		return out, ErrNotApplied
	}
	n.metrics.commits.Inc()
	n.metrics.commit.Observe(time.Since(start).Seconds())
	n.metrics.sessionsExpired.Add(float64(out.SessionsExpired))
	return out, nil
}

// awaitWork returns true when an entry is due, or false if ctx ends first.
func (r *leaderTerm) awaitWork(ctx context.Context) bool {
	for ctx.Err() == nil {
		due, ok := r.nextEntry()
		var timeUp <-chan time.Time
		if ok {
			if due <= 0 {
				return true
			}
			timeUp = time.After(due)
		}
		select {
		case <-r.wake:
		case <-timeUp:
		case <-ctx.Done():
		}
	}
	return false
}

// nextEntry says how soon an entry is due, if one is.
func (r *leaderTerm) nextEntry() (due time.Duration, ok bool) {
	r.node.Read(func(s *fsm.State) {
		var at time.Duration
		if at, ok = s.NextDeadline(); at > s.Now() {
			at = min(max(at, s.Now()+minTick), s.Now()+maxTick)
		}
		due = at - r.now()

		r.mu.Lock()
		defer r.mu.Unlock()
		work := r.queue.work.requests
		switch {
		case r.queue.len() == 0 && len(r.left) == 0:
		case r.queue.len() > len(work) || len(r.left) > 0 || len(work) > maxDelayed ||
			slices.ContainsFunc(work, func(req *Request) bool { return !s.WouldQueue(&req.Command) }):
			due, ok = 0, true
		default: // a lock is held, so there is a deadline
			due, ok = min(due, batchDelay-time.Since(work[0].submitted)), true
		}
	})
	return due, ok
}
