package service

import (
	"context"
	"time"
)

const (
	// noLeaderTimeout is how long a request is retried while no leader takes it.
	noLeaderTimeout = 3 * time.Second
	// retryPause is the time between attempts on the same leader.
	retryPause = 25 * time.Millisecond
)

// An operation is work that only the leader can do. Each method makes one
// attempt. held is the time from the request's arrival to that attempt.
type operation interface {
	runOnLeader(ctx context.Context, held time.Duration) verdict
	forward(ctx context.Context, to Leader, held time.Duration) verdict
}

// A verdict says what follows an attempt.
type verdict int

const (
	// retry asks for another attempt within the present noLeaderTimeout.
	retry verdict = iota
	// retryWait asks for another attempt with a fresh noLeaderTimeout, because a
	// leader had accepted a wait. A long wait can so outlast many elections.
	retryWait
	finished
)

// retryAcrossLeaders attempts op until it has finished, ctx is cancelled, or no
// leader has taken it for noLeaderTimeout. A forwarded request gets at most one
// attempt, on this node: the node that the caller reached does the retrying.
func (s *Service) retryAcrossLeaders(ctx context.Context, forwarded bool, op operation) {
	arrived := time.Now()
	deadline := arrived.Add(noLeaderTimeout)
	for held := time.Duration(0); ; held = time.Since(arrived) {
		leader, next := s.node.Leader(), retry
		switch {
		case leader.Local:
			next = op.runOnLeader(ctx, held)
		case leader.Name != "" && !forwarded:
			next = op.forward(ctx, leader, held)
		}
		if next == finished || forwarded {
			return
		}
		if next == retryWait {
			deadline = time.Now().Add(noLeaderTimeout)
		}
		if !awaitRetry(ctx, leader, deadline) {
			return
		}
	}
}

// awaitRetry waits until another attempt may succeed, and reports whether to make it.
func awaitRetry(ctx context.Context, tried Leader, deadline time.Time) bool {
	pause := time.Until(deadline)
	if pause <= 0 {
		return false
	}
	if tried.Name != "" {
		pause = min(pause, retryPause)
	}
	select {
	case <-tried.Current.Done():
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
