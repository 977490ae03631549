//go:build slow

package ops

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// The node that is killed is the leader, or the last to be upgraded, in turn.
func TestSlowKillAtEachStepOfAnUpgradeUnderLoad(t *testing.T) {
	for i, step := range migrationSteps {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			current := testcluster.FailpointBinary(t)
			c := startReleased(t, 3)
			n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
			victim := []*testcluster.Node{n1, n3}[i%2]
			victim.Env = []string{"PICKET_FAILPOINT=migration/" + step}
			state := writeCarried(t, n2.Caller)
			replaceProgram(t, n1, current)
			replaceProgram(t, n2, current)
			operate(t, c.Endpoints()...).until(0, "", "member", "lead", n1.Name)
			loads := []*traffic{startTraffic(t, throughReleasedCommands(t, c.Endpoints())), startTraffic(t, throughHTTP(n2.Caller))}

			n3.Terminate()
			n3.Binary = current
			n3.Start()
			wantKilledAt(t, victim, step)
			loads[0].wantProgress()
			victim.Env = nil
			victim.Start()
			c.WaitReady()
			operate(t, c.Endpoints()...).until(0, `Format 2\.\n`, "member", "lead", victim.Name)
			for _, load := range loads {
				load.stop()
			}
			state.verify(t, victim.Caller)
			wantSameStates(t, c)
		})
	}
}

func TestSlowRollingUpgradeFailsNoCall(t *testing.T) {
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

// The old folder stands for a node that confirmed format 2 and went back before
// the switch reached it. The snapshot that it then needs is in format 2.
func TestSlowNodeThatMissedTheSwitchIsToldAndCanReturn(t *testing.T) {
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
