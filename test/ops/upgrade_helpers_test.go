package ops

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// startReleased starts a cluster of the last release. Its snapshots come often,
// so that each release has to read the other's.
func startReleased(t *testing.T, nodes int) *testcluster.Cluster {
	t.Helper()
	flags := []string{"--token-floor", fmt.Sprint(sampleFloor), "--snapshot-entries", "40"}
	return testcluster.Start(t, testcluster.Config{Nodes: nodes, Binary: testcluster.Released(t), Flags: flags})
}

// replaceProgram restarts a node as an operator would, with another program.
func replaceProgram(t *testing.T, n *testcluster.Node, binary string) {
	t.Helper()
	if code := n.Terminate(); code != 0 {
		t.Fatalf("%s exited with code %d", n.Name, code)
	}
	n.Binary = binary
	n.Start()
	n.WaitReady()
}

func folderFormat(n *testcluster.Node) int {
	var identity struct{ Format int }
	_ = json.Unmarshal([]byte(readFile(n.DataDir, "node.json")), &identity) // a failure leaves 0
	return identity.Format
}

func waitSwitched(t *testing.T, nodes ...*testcluster.Node) {
	t.Helper()
	for _, n := range nodes {
		n.WaitLog("the data folder has a new format")
		if status := must(n.Status(t.Context())); status.Format != 2 || status.MaxFormat != 2 || folderFormat(n) != 2 {
			t.Fatalf("%s has a folder of format %d, and reports %+v", n.Name, folderFormat(n), status)
		}
	}
}
