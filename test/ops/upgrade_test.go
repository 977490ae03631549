package ops

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestRollingUpgradeFailsNoCall(t *testing.T) {
	t.Parallel()
	released, current := testcluster.Released(t), testcluster.Binary(t)
	c := startReleased(t, 3)
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	op := operate(t, c.Endpoints()...)
	state := writeCarried(t, n1.Caller)
	finish := filepath.Join(t.TempDir(), "finish")
	job := testcluster.Spawn(t, "the released picket run", op.command(released, "run", "--ttl", "2m", "job", "--",
		"sh", "-c", `echo started; until [ -e "$0" ]; do sleep 0.2; done`, finish))
	job.WaitLog("started")
	loads := []*traffic{
		startTraffic(t, throughReleasedCommands(t, c.Endpoints())),
		startTraffic(t, throughClient(newClient(t, c.Endpoints()...))),
	}
	lead := func(leader, via *testcluster.Node) {
		t.Helper()
		op.until(0, "", "member", "lead", leader.Name)
		startTraffic(t, throughHTTP(via.Caller)).stop()
		for _, load := range loads {
			load.wantProgress()
		}
	}

	replaceProgram(t, n1, current)
	lead(n2, n1) // an old leader, through a new follower
	op.until(0, `Format 1\. The switch to format 2 waits for n2 \(reads only format 1\), n3 \(reads only format 1\)\.`, "status")
	lead(n1, n2) // a new leader, through an old follower
	replaceProgram(t, n2, current)
	lead(n3, n2)
	lead(n2, n3)
	op.until(0, `waits for n3 \(reads only format 1\)\.`, "status", "--endpoints", n2.URL)

	// n2 has led, and has taken a snapshot, and still it can go back.
	waitMetric(t, n2.Caller, "picket_snapshots_total", func(count float64) bool { return count > 0 })
	replaceProgram(t, n2, released)
	lead(n2, n1)
	replaceProgram(t, n3, current)
	for _, n := range c.Nodes {
		if format := folderFormat(n); format != 1 {
			t.Fatalf("before the switch, %s has a folder of format %d", n.Name, format)
		}
	}

	plain := startTraffic(t, throughHTTP(n1.Caller))
	replaceProgram(t, n2, current)
	waitSwitched(t, c.Nodes...)
	plain.stop()
	op.until(0, `Format 2\.\n`, "status")
	for _, n := range c.Nodes {
		lead(n, n1)
	}
	for _, load := range loads {
		load.stop()
	}
	writeFile(t, finish, "")
	if code := job.Wait(); code != 0 {
		t.Errorf("the job exited with code %d", code)
	}
	state.verify(t, n3.Caller)
	wantSameStates(t, c)
}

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
