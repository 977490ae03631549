package raft

import (
	"context"
	"math/rand/v2"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/clock"
)

// silentChecks is how many looks at a silent leader, each about an eighth of
// the election timeout after the last, end a follower's patience. They are
// counted, not timed: a follower that was paused has not been listening.
const silentChecks = 9

// detectLeaderTimeout has Raft look at its heartbeat timeout soon after that has run
// out. By itself it looks once in one or two timeouts, and no follower votes
// until it has, so it would take up to three to miss a leader.
func (n *Node) detectLeaderTimeout(ctx context.Context) {
	step := n.config.ElectionTimeout / 8
	var heard time.Time
	// The jitter keeps two followers from standing at the same moment.
	for checks := 0; clock.Sleep(ctx, step/2+rand.N(step)); {
		if last := n.raft.LastContact(); !last.Equal(heard) || n.raft.State() != hraft.Follower {
			heard, checks = last, 0
		} else if checks++; checks >= silentChecks && !last.IsZero() && time.Since(last) > n.config.ElectionTimeout {
			n.forceHeartbeatCheck()
			checks = 0
		}
	}
}

// forceHeartbeatCheck uses the one cue that Raft offers: a timeout made shorter.
func (n *Node) forceHeartbeatCheck() {
	usual := n.raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	_, _ = n.raft.ReloadConfig(longer), n.raft.ReloadConfig(usual) // as valid as at the start
}
