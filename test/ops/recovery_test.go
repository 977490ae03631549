package ops

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const holdOff = time.Second

// grantAfterHoldOff queues for a lock on a cluster that was started after since.
func grantAfterHoldOff(t *testing.T, node *testcluster.Caller, lock string, since time.Time) api.Grant {
	t.Helper()
	request := longClaim(lock)
	request.WaitMs = hour
	grant := acquire(t, node, request)
	if took := time.Since(since); took < holdOff {
		t.Errorf("%s was granted after %v, within the hold-off of %v", lock, took, holdOff)
	}
	return grant
}

func TestTotalLoss(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	loseAll := func(holdOff time.Duration) time.Time {
		for _, n := range c.Nodes {
			n.Wipe()
			n.Flags = []string{"--hold-off", holdOff.String()}
		}
		since := time.Now()
		for _, n := range c.Nodes {
			n.Start()
		}
		return since
	}
	node := c.Nodes[1].Caller
	old := acquire(t, node, longClaim("a"))
	for range 2 {
		next := grantAfterHoldOff(t, node, "a", loseAll(holdOff))
		if next.Token <= old.Token {
			t.Errorf("token %d follows %d", next.Token, old.Token)
		}
		_, err := node.Renew(t.Context(), old.ID)
		wantCode(t, "renewal of a claim from before the loss", err, api.CodeEnded)
		old = next
	}

	// The hold-off is the cluster's, and outlasts the flag and the leader.
	loseAll(time.Hour)
	c.WaitReady()
	for _, n := range c.Nodes {
		n.Flags = nil
		n.Restart()
	}
	operate(t, c.Endpoints()...).until(0, "Holding off", "status")
	_, err := node.Acquire(t.Context(), longClaim("a"))
	wantCode(t, "acquire in the hold-off", err, api.CodeBusy)
}

// terminal is a shell that has picket on its PATH.
func terminal(t *testing.T, env ...string) shell {
	path := "PATH=" + testcluster.PathWithPicket(t)
	return shell{t, t.TempDir(), append(env, path)}
}

// The old cluster's tokens are far ahead of the clock, so only the runbook's
// floor can keep them rising. The survivor has missed the last grant.
func TestRunbookForALostMajority(t *testing.T) {
	t.Parallel()
	steps := testcluster.Recipe(t, checkout+"/docs/operations.md", "After losing a majority", 3)
	c := testcluster.Start(t, testcluster.Config{Flags: []string{"--token-floor", "8000000000000000"}})
	survivor := c.Nodes[2]
	program := newClient(t, c.Endpoints()...)
	seen := must(program.Lock(t.Context(), "seen"))
	operate(t, survivor.URL).until(0, "last token 8", "status")
	survivor.Pause()
	old := acquire(t, c.Nodes[0].Caller, longClaim("a"))
	c.Nodes[0].Wipe()
	c.Nodes[1].Wipe()
	survivor.Resume()

	report := terminal(t, "PICKET_ENDPOINTS="+strings.Join(c.Endpoints(), ","), "PICKET_CONNECT_TIMEOUT=300ms")
	var lastToken string
	testcluster.Eventually(t, "the survivor's last token", func(context.Context) error {
		got := report.try("sh", "-ec", steps[0])
		if lastToken = regexp.MustCompile(`\b8\d{15}\b`).FindString(got.stdout); got.code != 69 || lastToken == "" {
			return fmt.Errorf("%+v", got)
		}
		return nil
	})
	survivor.Terminate()
	terminal(t, "PICKET_DATA_DIR="+survivor.DataDir).run("sh", "-ec", steps[1])
	since := time.Now()
	for _, n := range slices.Backward(c.Nodes) {
		host := terminal(t, "PICKET_NAME="+n.Name, "PICKET_LISTEN="+n.Listen, "PICKET_PEERS="+n.Peers, "PICKET_DATA_DIR="+n.DataDir,
			"LAST_TOKEN="+lastToken, "LONGEST_LEASE="+holdOff.String())
		testcluster.Spawn(t, n.Name, host.command("sh", "-ec", "exec "+strings.TrimSpace(steps[2])))
	}
	if next := grantAfterHoldOff(t, survivor.Caller, "a", since); next.Token <= old.Token || old.Token < must(strconv.ParseUint(lastToken, 10, 64)) {
		t.Errorf("token %d follows %d, and the survivor knew of %s", next.Token, old.Token, lastToken)
	}
	waitVoters(t, survivor.Caller, 3)

	// A client from before carries on, and learns that its lock is gone.
	startTraffic(t, throughClient(program)).stop()
	if err := seen.Unlock(t.Context()); !errors.Is(err, client.ErrLost) {
		t.Errorf("the release of an old lock gave %v", err)
	}
	check(t, program.Close())
}
