package raft

import (
	"context"
	"math/rand/v2"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/clock"
)

const (
	// silentChecks is how many checks in a row must find the leader silent. They
	// are about an eighth of the election timeout apart. They are counted and not
	// timed, because a follower that was paused has not been listening.
	silentChecks = 9
	// maxElectionBackoff is enough for an election on the slowest disk that can
	// serve writes: one that takes just under a second for each.
	maxElectionBackoff = 8 * time.Second
)

// electionTimer corrects hashicorp/raft's two election timers through
// ReloadConfig. Nothing else may reload the configuration.
type electionTimer struct {
	raft    *hraft.Raft
	timeout time.Duration // --election-timeout

	lastContact time.Time // with the leader, at the previous check
	silent      int       // checks in a row that found no new contact
	settledTerm uint64    // the latest term that had a leader
}

func runElectionTimer(ctx context.Context, raft *hraft.Raft, timeout time.Duration) {
	t := electionTimer{raft: raft, timeout: timeout, settledTerm: raft.CurrentTerm()}
	step := timeout / 8
	// The jitter keeps two followers from becoming candidates at the same moment.
	for clock.Sleep(ctx, step/2+rand.N(step)) {
		t.backOff()
		t.detectLeaderTimeout()
	}
}

// detectLeaderTimeout makes a follower check for a missing leader just after one
// election timeout. hashicorp/raft alone checks every one to two timeouts, and a
// follower refuses votes until it has, so an election could take three to start.
func (t *electionTimer) detectLeaderTimeout() {
	last := t.raft.LastContact()
	if !last.Equal(t.lastContact) || t.raft.State() != hraft.Follower {
		t.lastContact, t.silent = last, 0
		return
	}
	t.silent++
	if t.silent >= silentChecks && !last.IsZero() && time.Since(last) > t.timeout {
		t.forceHeartbeatCheck()
		t.silent = 0
	}
}

// forceHeartbeatCheck makes hashicorp/raft check its heartbeat timer at once,
// which it does when ReloadConfig lowers the timeout. We raise the timeout by
// 1 ns and restore it.
func (t *electionTimer) forceHeartbeatCheck() {
	usual := t.raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	_, _ = t.raft.ReloadConfig(longer), t.raft.ReloadConfig(usual) // as valid as at the start
}

// backOff doubles the time that a candidate waits for votes, for each term that
// has begun since the last leader. Votes are synced to disk, so on a slow disk
// every election would otherwise time out just before its votes arrived.
//
// Raft reads the timeout when a round starts, so the first election is never
// slowed. A failed pre-vote begins no term, so a node that was only cut off from
// the others does not back off.
func (t *electionTimer) backOff() {
	term := t.raft.CurrentTerm()
	if _, leader := t.raft.LeaderWithID(); leader != "" {
		t.settledTerm = term
	}
	const maxDoublings = 16 // keeps the shift from overflowing
	backedOff := t.timeout << min(term-t.settledTerm, maxDoublings)
	want := max(t.timeout, min(backedOff, maxElectionBackoff))
	if config := t.raft.ReloadableConfig(); config.ElectionTimeout != want {
		config.ElectionTimeout = want
		_ = t.raft.ReloadConfig(config) // valid, as it is not below HeartbeatTimeout
	}
}
