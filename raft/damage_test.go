package raft

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
)

func TestDamageOnANodeWithoutPeersWarnsThatItCannotRejoin(t *testing.T) {
	const warning = "After losing a majority"
	dir := t.TempDir()
	must.Do(t, os.WriteFile(filepath.Join(dir, "node.json"), []byte("{"), 0o600))
	if _, err := Open(testConfig(dir)); err == nil || !strings.Contains(err.Error(), warning) {
		t.Errorf("without peers, the error is %v", err)
	}
	if _, err := Open(testConfig(dir, "n2", "n3")); err == nil || strings.Contains(err.Error(), warning) {
		t.Errorf("with peers, the error is %v", err)
	}
}
