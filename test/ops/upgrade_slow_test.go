//go:build slow

package ops

import (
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
