package ops

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// operator runs the picket program against some nodes.
type operator struct{ shell }

func operate(t *testing.T, endpoints ...string) operator {
	return operator{shell{t: t, env: []string{"PICKET_ENDPOINTS=" + strings.Join(endpoints, ",")}}}
}

func (o operator) picket(args ...string) outcome {
	o.t.Helper()
	return o.try(testcluster.Binary(o.t), args...)
}

// until repeats a command until it has that exit code and prints that text. An
// election may interrupt any one try, or leave the leader's view behind.
func (o operator) until(code int, text string, args ...string) (got outcome) {
	o.t.Helper()
	testcluster.Eventually(o.t, fmt.Sprintf("picket %q to exit %d with %q", args, code, text), func(context.Context) error {
		got = o.picket(args...)
		if code != 0 && got.code == 0 && args[0] == "member" {
			o.t.Fatalf("picket %q was not refused: %s", args, got.stdout)
		}
		if got.code != code || !regexp.MustCompile(text).MatchString(got.stdout+got.stderr) {
			return fmt.Errorf("%+v", got)
		}
		return nil
	})
	return got
}

// remove tries again after an unknown outcome, which may have been a success.
func (o operator) remove(name string) {
	o.t.Helper()
	unsure := false
	testcluster.Eventually(o.t, name+" to be removed", func(context.Context) error {
		got := o.picket("member", "remove", name)
		if got.code == 0 || unsure && strings.Contains(got.stderr, "no member is named") {
			return nil
		}
		unsure = unsure || got.code == 69
		return fmt.Errorf("%+v", got)
	})
}

// waitVoters waits until the members are that many voters, all within reach.
func waitVoters(t *testing.T, node *testcluster.Caller, voters int) (cluster api.Cluster) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprint(voters, " voters"), func(ctx context.Context) error {
		cluster = api.Cluster{}
		err := node.Do(ctx, http.MethodGet, "/v1/members", nil, &cluster)
		unwell := func(m api.MemberHealth) bool { return !m.Voter || !m.Reachable }
		if err == nil && (len(cluster.Members) != voters || slices.ContainsFunc(cluster.Members, unwell) || cluster.FailureTolerance != (voters-1)/2) {
			return fmt.Errorf("the cluster is %+v", cluster)
		}
		return err
	})
	return cluster
}

func waitState(t *testing.T, node *testcluster.Node, state string) (status api.Status) {
	t.Helper()
	testcluster.Eventually(t, node.Name+" to be "+state, func(ctx context.Context) (err error) {
		if status, err = node.Status(ctx); err == nil && status.State != state {
			return fmt.Errorf("it is %s", status.State)
		}
		return err
	})
	return status
}

func TestThreeToFiveToThreeUnderLoad(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	held := acquire(t, n1.Caller, longClaim("held"))
	lock := newClient(t, c.Endpoints()...)
	load := startTraffic(t, throughClient(lock))

	n4, n5 := c.Add(), c.Add()
	waitVoters(t, n3.Caller, 5)
	load.wantProgress()
	op := operate(t, c.Endpoints()...)
	op.until(0, `n5 +\S+ +(follower|leader) +\d+ +\S+\n(?s:.*)2 more failures`, "status")

	op.until(0, `n1 +\S+ +leader`, "member", "lead", "n1")
	for _, leaving := range []*testcluster.Node{n1, n2} { // the leader, then a follower
		op.remove(leaving.Name)
		waitState(t, leaving, "removed")
		load.wantProgress()
	}
	var cluster api.Cluster
	check(t, json.Unmarshal([]byte(op.until(0, "", "member", "list", "--json").stdout), &cluster))
	if len(cluster.Members) != 3 || slices.ContainsFunc(cluster.Members, func(m api.MemberHealth) bool { return m.Name < "n3" }) {
		t.Fatalf("want n3, n4 and n5, got %+v", cluster)
	}
	n1.Kill()
	for _, n := range []*testcluster.Node{n3, n4, n5} {
		wantHeld(t, n.Caller, held)
	}

	// A removed node stays out through a restart, and returns when it is added.
	n2.Restart()
	waitState(t, n2, "removed")
	op.until(69, "not ready", "status", "--ready", "--endpoints", n2.URL)
	op.until(0, "n2", "member", "add", "n2", n2.Address)
	waitVoters(t, n2.Caller, 4)

	// It moves, with its data, to an address that only its own --peers knows.
	n2.Listen = testcluster.Address(t)
	n2.Peers = strings.Replace(c.Peers(), n2.Address, n2.Listen, 1)
	n2.Caller = testcluster.NewCaller(t, n2.Listen, nil)
	n2.Restart()
	op.until(0, `n2 +`+n2.Listen+` +(follower|leader)`, "member", "list")
	wantHeld(t, n2.Caller, held)
	load.stop()
	check(t, lock.Close())
}

func TestChangeThatRisksTheQuorumIsRefused(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	op := operate(t, c.Endpoints()...)
	op.until(0, "1 more failure\\.", "status")
	op.until(0, "", "status", "--ready")
	n3.Kill()
	op.until(0, `n3 +\S+ +unreachable(?s:.*)no more failures`, "status")
	op.until(69, regexp.QuoteMeta(n3.Listen), "status", "--ready")

	op.until(1, "a quorum is 2", "member", "remove", "n2")
	op.until(1, "no voter that could take the lead", "member", "lead", "n3")
	op.until(1, `no member is named "n9"`, "member", "remove", "n9")
	op.until(1, "cannot reach n4", "member", "add", "n4", testcluster.Address(t))
	op.until(1, "that address is n2", "member", "add", "n4", n2.Address)
	op.until(64, "address", "member", "add", "n4", "no-port")
	if status := must(n1.Status(t.Context())); len(status.Members) != 3 {
		t.Fatalf("a refused change took effect: %+v", status.Members)
	}

	// With no quorum, status still says what each node knows.
	n2.Kill()
	waitState(t, n1, "candidate")
	op.until(69, `n1 +candidate(?s:.*)refused(?s:.*)no leader`, "status", "--connect-timeout", "100ms")
	n2.Start()
	op.remove("n3")
	waitVoters(t, n1.Caller, 2)
}
