package raft

import (
	"context"
	"math/rand/v2"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/clock"
)

// silentChecks is how many checks in a row must find the leader silent. They are
// about an eighth of the election timeout apart. They are counted and not timed,
// because a follower that was paused has not been listening.
const silentChecks = 9

// detectLeaderTimeout makes a follower check for a missing leader just after one
// election timeout. hashicorp/raft alone checks every one to two timeouts, and a
// follower refuses votes until it has, so an election could take three to start.
func detectLeaderTimeout(ctx context.Context, raft *hraft.Raft, timeout time.Duration) {
	step := timeout / 8
	var heard time.Time
	checks := 0
	// The jitter keeps two followers from becoming candidates at the same moment.
	for clock.Sleep(ctx, step/2+rand.N(step)) {
		last := raft.LastContact()
		if !last.Equal(heard) || raft.State() != hraft.Follower {
			heard, checks = last, 0
			continue
		}
		checks++
		if checks >= silentChecks && !last.IsZero() && time.Since(last) > timeout {
			forceHeartbeatCheck(raft)
			checks = 0
		}
	}
}

// forceHeartbeatCheck makes hashicorp/raft check its heartbeat timer at once,
// which it does when ReloadConfig lowers the timeout. We raise the timeout by
// 1 ns and restore it.
func forceHeartbeatCheck(raft *hraft.Raft) {
	usual := raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	_, _ = raft.ReloadConfig(longer), raft.ReloadConfig(usual) // as valid as at the start
}
