package service

import (
	"testing"
	"time"

	"github.com/picketlock/picket/fsm"
)

func TestSessionTTLIsFoundAmongIDsThatDifferOnlyAtTheEnd(t *testing.T) {
	simulate(t, "n2", func(t *testing.T, r *rig) {
		const prefix = "worker-session-id-"
		ttls := map[string]time.Duration{"": 4 * time.Second, "1": 5 * time.Second, "1z": 6 * time.Second, "2": 7 * time.Second, "20": 8 * time.Second}
		entry := &fsm.Entry{Open: true, Term: 1, Budget: 100, MaxClaims: 100}
		for suffix, ttl := range ttls {
			entry.Commands = append(entry.Commands, fsm.Command{Op: fsm.OpOpenSession, ID: prefix + suffix, TTL: ttl})
		}
		r.state.Apply(1, entry)
		ttls["10"] = 0 // not open
		for suffix, ttl := range ttls {
			if got := localSessionTTL(r.node, prefix+suffix); got != ttl.Milliseconds() {
				t.Errorf("session %q has a TTL of %d ms, want %v", prefix+suffix, got, ttl)
			}
		}
	})
}
