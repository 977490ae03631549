package ops

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// wantRefusal starts a node that must exit with a message that has these parts.
func wantRefusal(t *testing.T, n *testcluster.Node, parts ...string) {
	t.Helper()
	n.Start()
	if code := n.Wait(); code <= 0 {
		t.Errorf("%s exited with code %d", n.Name, code)
	}
	wantText(t, n.Log(), parts...)
}

// changeInLog changes the first byte of a text wherever a node's log has it. It
// writes in place, so a running node sees the change.
func changeInLog(t *testing.T, n *testcluster.Node, text string) {
	t.Helper()
	changed := 0
	for _, path := range append(must(filepath.Glob(filepath.Join(n.DataDir, "log", "*.seg"))), filepath.Join(n.DataDir, "raft.db")) {
		for _, at := range regexp.MustCompile(regexp.QuoteMeta(text)).FindAllStringIndex(readFile(path), -1) {
			flipBit(t, path, at[0])
			changed++
		}
	}
	if changed == 0 {
		t.Fatalf("%s's log does not have %q", n.Name, text)
	}
}

func flipBit(t *testing.T, path string, at int) {
	t.Helper()
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer file.Close()
	must(file.WriteAt([]byte{readFile(path)[at] ^ 1}, int64(at)))
}

// The one grant is on n1's disk and on n3's lost one. Were the new n3 to vote,
// it would elect n2, which has never heard of that grant.
func TestWrongDiskRejoinsAsNewAndCannotVoteEarly(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	n2.Kill()
	held := acquire(t, n1.Caller, longClaim("held"))
	n1.Kill()
	n3.Wipe()
	n2.Start()
	n3.Start()
	waitState(t, n3, "joining")
	waitState(t, n2, "candidate")
	// A node holds the request through many rounds of election before it gives up.
	_, err := n2.Acquire(t.Context(), longClaim("held"))
	wantCode(t, "acquire from a stale node and an empty one", err, api.CodeUnavailable)
	if status := must(n3.Status(t.Context())); status.Ready || status.Term != 0 {
		t.Errorf("the empty node took part: %+v", status)
	}

	n1.Start()
	n3.WaitReady()
	waitVoters(t, n3.Caller, 3)
	operate(t, n3.URL).until(0, "", "member", "lead", "n3")
	n1.Kill()
	wantHeld(t, n3.Caller, held)
}

func TestWrongClusterIsRefused(t *testing.T) {
	t.Parallel()
	ours := testcluster.Start(t, testcluster.Config{})
	theirs := testcluster.Start(t, testcluster.Config{})
	held := acquire(t, ours.Nodes[0].Caller, longClaim("ours"))
	foreign := acquire(t, theirs.Nodes[2].Caller, longClaim("theirs"))
	for _, n := range theirs.Nodes {
		n.Kill()
	}

	// The other cluster's n3 takes the place and the address of ours.
	n3 := ours.Nodes[2]
	n3.Kill()
	ownFolder := n3.DataDir
	n3.DataDir = theirs.Nodes[2].DataDir
	n3.Start()
	n3.WaitLog("belongs to another cluster")
	op := operate(t, ours.Endpoints()...)
	op.until(0, `n3 +\S+ +unreachable(?s:.*)2 different clusters`, "status")
	op.until(1, "another cluster", "member", "add", "n3", n3.Address)
	if status := must(n3.Status(t.Context())); status.Ready || status.Leader != "" {
		t.Errorf("the other cluster's node took part: %+v", status)
	}

	n3.DataDir = ownFolder
	n3.Restart()
	waitVoters(t, n3.Caller, 3)
	wantHeld(t, n3.Caller, held)
	_, err := n3.Validate(t.Context(), "theirs", foreign.Token)
	wantCode(t, "the other cluster's token", err, api.CodeStaleToken)
}

func TestWrongDiskStopsTheNode(t *testing.T) {
	t.Parallel()
	const label = "text to find in the log"
	first := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	request := longClaim("held")
	request.Label = label
	held := acquire(t, first.Caller, request)

	t.Run("folder in use", func(t *testing.T) {
		second := testcluster.New(t, testcluster.Config{Nodes: 1}).Nodes[0]
		second.DataDir = first.DataDir
		wantRefusal(t, second, first.DataDir, "another process is using it")
		wantHeld(t, first.Caller, held)
	})
	first.Kill()
	onCopy := func(t *testing.T) *testcluster.Node {
		n := testcluster.New(t, testcluster.Config{Nodes: 1}).Nodes[0]
		check(t, os.CopyFS(n.DataDir, os.DirFS(first.DataDir)))
		return n
	}
	t.Run("flipped byte", func(t *testing.T) {
		n := onCopy(t)
		changeInLog(t, n, label)
		wantRefusal(t, n, n.DataDir, "damaged", "checksum", "empty the folder")
	})
	for _, file := range []string{"raft.db", "node.json"} {
		t.Run("no "+file, func(t *testing.T) {
			n := onCopy(t)
			check(t, os.Remove(filepath.Join(n.DataDir, file)))
			wantRefusal(t, n, file+" is missing")
		})
	}
	t.Run("another node's folder", func(t *testing.T) {
		n := onCopy(t)
		n.Name, n.Peers = "n2", strings.Replace(n.Peers, "n1", "n2", 1)
		wantRefusal(t, n, "belongs to node n1")
	})
}
