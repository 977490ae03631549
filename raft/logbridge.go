package raft

import (
	"context"
	"io"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const repeatInterval = 30 * time.Second

// routine lists the beginnings of hashicorp/raft's errors that need no warning.
var routine = []string{
	// A follower needs a snapshot. The log store itself reports damage.
	"failed to get log",
	// A peer is absent. These come at each heartbeat, and monitorMembers says so once.
	"failed to heartbeat", "failed to appendEntries", "failed to make requestVote", "failed to send snapshot", "failed to install snapshot",
	"failed to decode incoming command", "failed to flush response", "failed to accept connection",
}

// localPort matches the port that a failed connection came from, which is new
// each time.
var localPort = regexp.MustCompile(`:\d+->`)

// logThrottle lets each message through once in repeatInterval.
type logThrottle struct {
	mu   sync.Mutex
	last map[string]time.Time
}

func (r *logThrottle) allow(message string) bool {
	const maxMessages = 1000
	message = localPort.ReplaceAllString(message, "->")
	r.mu.Lock()
	defer r.mu.Unlock()
	if at, ok := r.last[message]; ok && time.Since(at) < repeatInterval {
		return false
	}
	if r.last == nil || len(r.last) >= maxMessages {
		r.last = map[string]time.Time{}
	}
	r.last[message] = time.Now()
	return true
}

// logBridge passes the Raft library's log to slog: its errors as warnings,
// and the rest for debugging.
type logBridge struct {
	log      *slog.Logger
	throttle logThrottle
}

func newLogBridge(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&logBridge{log: log})
	return logger
}

func (b *logBridge) Accept(_ string, from hclog.Level, message string, args ...any) {
	level := slog.LevelDebug
	if from >= hclog.Error {
		if !b.throttle.allow(message) {
			return
		}
		if !slices.ContainsFunc(routine, func(start string) bool { return strings.HasPrefix(message, start) }) {
			level = slog.LevelWarn
		}
	}
	b.log.Log(context.Background(), level, "raft: "+message, args...)
}
