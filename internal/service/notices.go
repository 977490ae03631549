package service

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const noticePeriod = time.Minute

// notices are the log lines that callers can cause. Each kind has a limit of its
// own, so a flood of refused keys cannot hide a revoke.
type notices struct {
	revokes, members, unknownKeys, forbidden, faults limitedLog
}

func newNotices(log *slog.Logger) *notices {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	return &notices{
		revokes:     limitedLog{out: log, level: slog.LevelInfo, about: "revokes", limit: 100},
		members:     limitedLog{out: log, level: slog.LevelInfo, about: "members", limit: 100},
		unknownKeys: limitedLog{out: log, level: slog.LevelWarn, about: "refused keys", limit: 10},
		forbidden:   limitedLog{out: log, level: slog.LevelWarn, about: "forbidden calls", limit: 10},
		faults:      limitedLog{out: log, level: slog.LevelError, about: "internal errors", limit: 3},
	}
}

// flush ends each period that is over, or with final all of them.
func (n *notices) flush(final bool) {
	for _, l := range []*limitedLog{&n.revokes, &n.members, &n.unknownKeys, &n.forbidden, &n.faults} {
		l.mu.Lock()
		l.endPeriodLocked(final)
		l.mu.Unlock()
	}
}

// limitedLog writes at most limit lines in a period, and then says how many it
// left out.
type limitedLog struct {
	out   *slog.Logger
	level slog.Level
	about string
	limit int

	mu    sync.Mutex
	began time.Time // the period's first line
	lines int       // in the period, written or not
}

func (l *limitedLog) log(message string, attrs ...any) {
	l.mu.Lock()
	l.endPeriodLocked(false)
	if l.lines++; l.lines == 1 {
		l.began = time.Now()
	}
	allowed := l.lines <= l.limit
	l.mu.Unlock()
	if allowed {
		l.out.Log(context.Background(), l.level, message, attrs...)
	}
}

func (l *limitedLog) endPeriodLocked(early bool) {
	if !early && time.Since(l.began) < noticePeriod {
		return
	}
	if l.lines > l.limit {
		l.out.Log(context.Background(), l.level, "left out similar log lines", "about", l.about, "lines", l.lines-l.limit)
	}
	l.lines = 0
}
