package raft

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
)

func TestFollowerThatNeedsASnapshotCausesNoWarning(t *testing.T) {
	var out bytes.Buffer
	logger := newLogBridge(slog.New(slog.NewTextHandler(&out, nil)))
	logger.Error("failed to get log", "index", 1, "error", "log not found")
	logger.Error("failed to take snapshot")
	if got := out.String(); strings.Contains(got, "get log") || !strings.Contains(got, "take snapshot") {
		t.Errorf("the log is %q", got)
	}
}
