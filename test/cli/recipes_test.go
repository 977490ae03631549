//go:build linux

package cli_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

const recipesPage = "../../docs/recipes.md"

// Each run has exited before the next starts, as with clocks seconds apart.
func TestCronOnThreeHosts(t *testing.T) {
	h := newHost(t, 1)
	line := strings.SplitN(testcluster.Recipe(t, recipesPage, "Cron on several hosts", 1)[0], " ", 6)[5]
	h.writeScript("report.sh", "sleep 0.01; echo ran")
	if output := h.run(0, line) + h.run(0, line) + h.run(0, line); output != "ran\n" {
		t.Errorf("the three runs printed %q, want one report and no complaint", output)
	}
}

func TestDeployAcrossSteps(t *testing.T) {
	h := newHost(t, 1)
	steps := testcluster.Recipe(t, recipesPage, "A deploy lock across CI steps", 3)
	acquire, deploy, release := steps[0], steps[1], steps[2]
	h.writeScript("deploy.sh", `picket validate deploy "$PICKET_TOKEN"`)
	h.run(0, release) // as after a job that failed before its first step
	h.run(0, acquire)
	h.run(0, deploy)
	h.run(75, "picket run -n deploy -- true")
	h.run(0, release)
	h.run(0, "picket run -n deploy -- true")

	h.run(0, acquire)
	h.revoke(h.await("deploy", 1, 0))
	if output := h.run(76, deploy); strings.Contains(output, "token") {
		t.Errorf("deploy.sh ran without the lock: %s", output)
	}
	h.run(76, release)

	dead := fmt.Sprintf("export PICKET_ENDPOINTS=%s PICKET_CONNECT_TIMEOUT=100ms\n", testcluster.Address(t))
	h.run(69, dead+acquire)
	h.run(64, deploy)
	h.run(0, release)
	h.run(0, dead+`eval "$(picket acquire --ttl 10m deploy)"`) // the trap that the page warns of
}

func TestSingletonWorker(t *testing.T) {
	h := newHost(t, 1)
	blocks := testcluster.Recipe(t, recipesPage, "A singleton worker that publishes its address", 2)
	worker, find := blocks[0], blocks[1]
	h.writeScript("scheduler", `echo $$ > pid; echo "serving $2"; exec sleep 600`)
	start := func(address string) *testcluster.Process {
		p := h.start("ADDRESS=" + address + "\n" + worker)
		t.Cleanup(func() { // first the loop, then the run that it started
			children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.PID()))
			p.Kill()
			var run int
			if _, err := fmt.Sscan(string(children), &run); err == nil {
				_ = syscall.Kill(run, syscall.SIGKILL)
			}
		})
		return p
	}
	h.run(1, find)
	first := start("127.0.0.1:8001")
	first.WaitLog("serving 127.0.0.1:8001")
	second := start("127.0.0.1:8002")
	view := h.await("scheduler", 1, 1)
	h.wantIn(h.run(0, find), "127.0.0.1:8001\n")

	h.revoke(view)
	second.WaitLog("serving 127.0.0.1:8002")
	h.wantIn(h.run(0, find), "127.0.0.1:8002\n")
	h.await("scheduler", 1, 1) // the first stands by again

	h.run(0, "kill $(cat pid)")
	h.finish(second, 128+15)
	h.await("scheduler", 1, 0)
	h.wantIn(h.run(0, find), "127.0.0.1:8001\n")
}
