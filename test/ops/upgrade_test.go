package ops

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestMemberThatIsDownHoldsBackTheSwitch(t *testing.T) {
	t.Parallel()
	released, current := testcluster.Released(t), testcluster.Binary(t)
	c := startReleased(t, 3)
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	op := operate(t, n1.URL)
	// n1 hears format 2 from n2, which then stops, and afterwards from n3.
	replaceProgram(t, n1, current)
	replaceProgram(t, n2, current)
	op.until(0, `waits for n3 \(`, "member", "lead", "n1")
	n2.Terminate()
	replaceProgram(t, n3, current)
	op.until(0, `Format 1\. The switch to format 2 waits for n2 \(unreachable\)\.`, "member", "lead", "n1")
	startTraffic(t, throughHTTP(n1.Caller)).stop()

	n2.Binary = released
	n2.Start()
	n2.WaitReady()
	op.until(0, `Format 1\. The switch to format 2 waits for n2 \(reads only format 1\)\.`, "status")
	op.remove("n2")
	waitSwitched(t, n1, n3)
}

func TestOlderReleaseIsToldOfTheFormat(t *testing.T) {
	t.Parallel()
	const mismatch = "the cluster has switched to format 2, and the release on n4 reads only format 1"
	c := testcluster.Start(t, testcluster.Config{})
	op := operate(t, c.Nodes[0].URL)
	op.until(0, `Format 2\.\n`, "status")

	old := c.Add()
	old.Wipe()
	old.Binary = testcluster.Released(t)
	old.Start()
	old.WaitLog(mismatch)
	op.until(1, mismatch, "member", "add", old.Name, old.Address)
	if strings.Contains(old.Log(), "secret") {
		t.Errorf("the mismatch is reported as a wrong secret:\n%s", old.Log())
	}

	// A member that goes back after the switch refuses its own folder.
	member := c.Nodes[2]
	member.Terminate()
	member.Binary = old.Binary
	wantRefusal(t, member, "format 2", "run the newer release")
}

func TestClusterWithAnOlderFounderStartsAtFormatOne(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, testcluster.Config{})
	c.Nodes[2].Binary = testcluster.Released(t)
	for _, n := range c.Nodes {
		n.Start()
	}
	c.WaitReady()
	held := acquire(t, c.Nodes[0].Caller, longClaim("a"))
	operate(t, c.Endpoints()...).until(0, `Format 1\. .* n3 \(reads only format 1\)`, "status")
	replaceProgram(t, c.Nodes[2], testcluster.Binary(t))
	waitSwitched(t, c.Nodes...)
	wantHeld(t, c.Nodes[2].Caller, held)
}

// migrationSteps are the points, in order, at which a migration has just made a
// step durable.
var migrationSteps = []string{"marked", "copied", "snapshot", "vote", "committed", "emptied"}

// A lone node has no peer that could supply what its migration lost.
func TestKillAtEachStepOfTheMigration(t *testing.T) {
	t.Parallel()
	for _, step := range migrationSteps {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			n := onSample(t, formatOne)
			n.Binary, n.Env = testcluster.FailpointBinary(t), []string{"PICKET_FAILPOINT=migration/" + step}
			n.Start()
			wantKilledAt(t, n, step)
			n.Env = nil
			n.Start()
			n.WaitReady()
			for i, part := range sampleParts {
				wantSample(t, n.Caller, part, uint64(sampleFloor+1+i*sampleGrants), uint64(sampleFloor+1+2*sampleGrants+i))
			}
			if format := folderFormat(n); format != 2 {
				t.Errorf("the folder has format %d", format)
			}
		})
	}
}

func wantKilledAt(t *testing.T, n *testcluster.Node, step string) {
	t.Helper()
	if code := n.Wait(); code != -1 || !strings.Contains(n.Log(), "failpoint reached: migration/"+step) {
		t.Fatalf("%s ended with code %d, and not at the step %q", n.Name, code, step)
	}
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
