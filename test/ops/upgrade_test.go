package ops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/picketlock/picket/api"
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

// throughReleasedCommands takes locks with the last release's command line, and
// so with its Go client.
func throughReleasedCommands(t *testing.T, endpoints []string) locker {
	program, sh := testcluster.Released(t), shell{t: t, env: []string{"PICKET_ENDPOINTS=" + strings.Join(endpoints, ","), "PICKET_CONNECT_TIMEOUT=1m"}}
	run := func(args ...string) ([]byte, error) {
		out, err := sh.command(program, args...).Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			err = fmt.Errorf("%w: %s%s", err, out, exit.Stderr)
		}
		return out, err
	}
	return func(_ context.Context, name string) (uint64, func(context.Context) error, error) {
		var grant api.Grant
		out, err := run("acquire", "--json", "--ttl", "10m", "--wait", "1m", name)
		if err == nil {
			err = json.Unmarshal(out, &grant)
		}
		return grant.Token, func(context.Context) error {
			_, err := run("release", grant.ID)
			return err
		}, err
	}
}

// carried is what must outlast an upgrade: a holder, its queue, an ended id,
// and their history.
type carried struct {
	held    api.Grant
	ended   api.AcquireRequest
	waiters []api.AcquireRequest
	history []api.Event
}

func writeCarried(t *testing.T, node *testcluster.Caller) *carried {
	c := &carried{held: acquire(t, node, longClaim("carried/held")), ended: longClaim("carried/ended")}
	check(t, node.Release(t.Context(), acquire(t, node, c.ended).ID))
	session := must(node.OpenSession(t.Context(), api.SessionRequest{TTLMs: new(hour)})).ID
	for i := range 2 {
		waiter := api.AcquireRequest{Lock: "carried/held", ID: testcluster.NewID(), Session: session, WaitMs: hour}
		go node.Acquire(t.Context(), waiter) //nolint:errcheck // a session's claim stays queued when its request ends
		waitQueue(t, node, waiter.Lock, i+1)
		c.waiters = append(c.waiters, waiter)
	}
	c.history = must(node.Events(t.Context(), "carried/", 0)).Events
	return c
}

func (c *carried) verify(t *testing.T, node *testcluster.Caller) {
	t.Helper()
	wantHeld(t, node, c.held)
	_, err := node.Acquire(t.Context(), c.ended)
	wantCode(t, "a repeat of the released claim", err, api.CodeEnded)
	if diff := cmp.Diff(c.history, must(node.Events(t.Context(), "carried/", 0)).Events); diff != "" || len(c.history) < 3 {
		t.Errorf("the history of %d events changed (-before +after):\n%s", len(c.history), diff)
	}
	holder := c.held
	for _, waiter := range c.waiters {
		check(t, node.Release(t.Context(), holder.ID))
		next, err := node.Renew(t.Context(), waiter.ID)
		if err != nil || next.Token <= holder.Token {
			t.Fatalf("the next waiter got token %d after %d (error %v)", next.Token, holder.Token, err)
		}
		holder = api.Grant{ID: waiter.ID, Token: next.Token}
	}
}

func wantSameStates(t *testing.T, c *testcluster.Cluster) {
	t.Helper()
	last := must(c.Leader().Status(t.Context())).AppliedIndex
	for _, n := range c.Nodes {
		waitMetric(t, n.Caller, "picket_applied_index", func(index float64) bool { return index >= float64(last) })
		if count := scrape(t, n.Caller).value("picket_state_mismatches_total"); count != 0 {
			t.Errorf("the state of %s differed from the leader's %v times", n.Name, count)
		}
	}
}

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
	op.until(0, `Format 1\. The switch to format 2 waits for n2 \(unreachable\)\.`, "status")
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
