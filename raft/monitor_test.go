package raft

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemberThatAnswersButTakesNoEntriesIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines, since := make(logLines, 10), time.Now()
		h := memberHealth{log: slog.New(slog.NewTextHandler(lines, nil))}
		var match uint64
		for _, phase := range []struct {
			name     string
			step     uint64
			behind   bool
			warnings int
		}{
			{"idle and caught up", 0, false, 0},
			{"behind, and catching up", 1, true, 0},
			{"stuck", 0, true, 1},
			{"still stuck", 0, true, 1},
			{"moving again", 1, true, 1},
			{"stuck again", 0, true, 2},
		} {
			for range 2 * stuckAfter / time.Second {
				match += phase.step
				h.noteProgress(match, phase.behind, since)
				time.Sleep(time.Second)
			}
			if len(lines) != phase.warnings {
				t.Fatalf("%s: there have been %d warnings, want %d", phase.name, len(lines), phase.warnings)
			}
		}
	})
}
