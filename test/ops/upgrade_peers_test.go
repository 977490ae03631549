package ops

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// The old folder stands for a node that confirmed format 2 and went back before
// the switch reached it. The snapshot that it then needs is in format 2.
func TestNodeThatMissedTheSwitchIsToldAndCanReturn(t *testing.T) {
	t.Parallel()
	released, current := testcluster.Released(t), testcluster.Binary(t)
	c := startReleased(t, 3)
	n1, n3 := c.Nodes[0], c.Nodes[2]
	op := operate(t, n1.URL)
	state := writeCarried(t, n1.Caller)
	replaceProgram(t, n1, current)
	replaceProgram(t, c.Nodes[1], current)
	n3.Terminate()
	before := filepath.Join(t.TempDir(), "n3")
	check(t, os.CopyFS(before, os.DirFS(n3.DataDir)))
	n3.Binary = current
	n3.Start()
	waitSwitched(t, c.Nodes...)

	n3.Terminate()
	n3.Wipe()
	check(t, os.CopyFS(n3.DataDir, os.DirFS(before)))
	n3.Binary = released
	n3.Start()
	load := startTraffic(t, throughHTTP(n1.Caller))
	n3.WaitLog("the cluster has switched to format 2, and the release on n3 reads only format 1")
	op.until(0, `Format 2\. Run the newer release on n3 \(reads only format 1\)\.`, "status")
	taken := scrape(t, n1.Caller).value("picket_snapshots_total")
	waitMetric(t, n1.Caller, "picket_snapshots_total", func(count float64) bool { return count >= taken+2 })

	replaceProgram(t, n3, current)
	waitSwitched(t, n3)
	op.until(0, "", "member", "lead", n3.Name)
	load.stop()
	state.verify(t, n3.Caller)
	wantSameStates(t, c)
}

// The release hashes a secret's line ends, so it proves only the form that it has.
func TestSecretOfTwoLinesMatchesTheReleaseInEitherForm(t *testing.T) {
	t.Parallel()
	const secret = "the first line of a secret\nand its second line\n"
	lf := writeFile(t, filepath.Join(t.TempDir(), "lf"), secret)
	crlf := writeFile(t, filepath.Join(t.TempDir(), "crlf"), strings.ReplaceAll(secret, "\n", "\r\n"))
	for _, files := range [][2]string{{lf, crlf}, {crlf, lf}} {
		c := testcluster.New(t, testcluster.Config{})
		for _, n := range c.Nodes {
			n.Flags = []string{"--cluster-secret-file", files[0]}
		}
		old := c.Nodes[1]
		old.Binary, old.Flags = testcluster.Released(t), []string{"--cluster-secret-file", files[1]}
		for _, n := range c.Nodes {
			n.Start()
		}
		c.WaitReady()
		operate(t, c.Endpoints()...).until(0, "", "member", "lead", old.Name)
		waitVoters(t, c.Nodes[0].Caller, 3)
		for _, n := range c.Nodes {
			n.Kill()
		}
	}
}
