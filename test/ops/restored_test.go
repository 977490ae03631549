package ops

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// Whoever restores folders puts the token counter back. The runbook's floor
// moves it forward again.
func TestRunbookForRestoredFolders(t *testing.T) {
	t.Parallel()
	steps := testcluster.Recipe(t, checkout+"/docs/operations.md", "If data folders were restored", 1)
	c := testcluster.Start(t, testcluster.Config{})
	node := c.Nodes[0].Caller
	held := acquire(t, node, longClaim("held"))
	backups := t.TempDir()
	for _, n := range c.Nodes {
		n.Kill()
		check(t, os.CopyFS(filepath.Join(backups, n.Name), os.DirFS(n.DataDir)))
	}
	for _, n := range c.Nodes {
		n.Start()
	}
	var last api.Grant
	for i := range 5 {
		last = acquire(t, node, longClaim(fmt.Sprint("lock/", i)))
	}
	for _, n := range c.Nodes {
		n.Wipe()
		check(t, os.CopyFS(n.DataDir, os.DirFS(filepath.Join(backups, n.Name))))
	}

	for _, n := range c.Nodes {
		host := terminal(t, "PICKET_NAME="+n.Name, "PICKET_LISTEN="+n.Listen, "PICKET_PEERS="+n.Peers, "PICKET_DATA_DIR="+n.DataDir,
			fmt.Sprint("LAST_TOKEN=", last.Token))
		testcluster.Spawn(t, n.Name, host.command("sh", "-ec", "exec "+strings.TrimSpace(steps[0])))
	}
	next := acquire(t, node, longClaim("lock/4"))
	if next.Token <= last.Token {
		t.Errorf("token %d follows %d", next.Token, last.Token)
	}
	wantHeld(t, node, held)

	// A floor that the counter has passed changes nothing in later terms.
	operate(t, c.Endpoints()...).until(0, "", "member", "lead")
	if after := acquire(t, node, longClaim("later")); after.Token != next.Token+1 {
		t.Errorf("after an election, token %d follows %d", after.Token, next.Token)
	}
}
