package conformance

import (
	"flag"
	"os"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// cases gives each case with the numbers of the rules that it checks.
var cases = []struct {
	run   func(*scene)
	rules []int
}{
	// The longest come first.
	{(*scene).KilledLeader, []int{2, 25}},
	{(*scene).FrozenNode, []int{25, 27}},
	{(*scene).LearnedMembers, []int{26}},
	{(*scene).ReleasedNodes, []int{9, 18, 20}},
	{(*scene).Nginx, []int{23, 31, 32, 35}},
	{(*scene).FrozenBehindBalancer, []int{24, 27, 29, 33}},
	{(*scene).ChangeOfCluster, []int{21}},
	{(*scene).RefusedRenewals, []int{11, 43}},
	{(*scene).TLSAndKeys, []int{38, 39, 40, 41}},
	{(*scene).HTTPSProxy, []int{31}},

	{(*scene).CutOffHolder, []int{6, 7}},
	{(*scene).PausedHolder, []int{6, 7}},
	{(*scene).LateGrant, []int{5}},
	{(*scene).LateRenewal, []int{5}},
	{(*scene).LossIsFinal, []int{8}},
	{(*scene).StaleGrant, []int{10}},
	{(*scene).RenewalsPassStuckCalls, []int{9, 28}},
	{(*scene).Revoke, []int{11, 12}},
	{(*scene).ExpiredSession, []int{13}},
	{(*scene).Orphan, []int{12}},
	{(*scene).CancelAtTheGrant, []int{14}},
	{(*scene).CancelAWait, []int{14, 16}},
	{(*scene).UnlockEndsTheHandleFirst, []int{15}},
	{(*scene).Close, []int{17}},

	{(*scene).LostReplies, []int{1, 2, 37}},
	{(*scene).NumberedChanges, []int{4}},
	{(*scene).DelayedChange, []int{4}},
	{(*scene).OutcomeUnknown, []int{42}},
	{(*scene).NoQuorumIsNotBusy, []int{41}},
	{(*scene).QueueIsNoOutage, []int{30}},
	{(*scene).CutWait, []int{32}},
	{(*scene).CutObserver, []int{34}},
	{(*scene).BufferingProxy, []int{35, 37}},
	{(*scene).BadCallFailsAlone, []int{36}},
	{(*scene).DeadEndpoints, []int{23, 25}},
	{(*scene).Redirect, []int{31}},
	{(*scene).StrayCluster, []int{18, 19}},
	{(*scene).StrayBesideDenials, []int{19}},
	{(*scene).ForeignReply, []int{20}},
	{(*scene).PinnedCluster, []int{22}},

	{(*scene).Exclusive, []int{3, 41}},
	{(*scene).Shared, nil},
	{(*scene).Semaphore, nil},
	{(*scene).SeveralLocks, nil},
	{(*scene).Priority, nil},
	{(*scene).ReentryAndDeadlock, []int{41}},
	{(*scene).MinimumHold, nil},
	{(*scene).MaximumHold, []int{9, 43}},
	{(*scene).Extend, []int{4, 9}},
	{(*scene).Election, nil},
	{(*scene).OneSession, nil},
}

func TestMain(m *testing.M) {
	switch arg := os.Args[len(os.Args)-1]; arg {
	case goDriverArg:
		serveGoDriver(os.Stdin, os.Stdout)
		return
	case fromSendArg, fromReplyArg:
		serveNaiveDriver(os.Stdin, os.Stdout, arg == fromReplyArg)
		return
	}
	// The cases mostly wait for leases, so more of them than there are cores can overlap.
	if err := flag.Set("test.parallel", "10"); err != nil {
		panic(err)
	}
	m.Run()
}

// runSuite runs every case against the driver that command starts. Its caller
// must not be parallel: one language at a time is load enough.
func runSuite(t *testing.T, command []string) {
	cluster, stray := testcluster.Start(t, steadyCluster()), testcluster.Start(t, testcluster.Config{Nodes: 1})
	d := startDriver(t, command)
	for _, c := range cases {
		name := runtime.FuncForPC(reflect.ValueOf(c.run).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".")+1:], func(t *testing.T) {
			t.Parallel()
			s := newScene(t, cluster)
			s.command, s.driver, s.stray = command, d, stray.Nodes[0]
			c.run(s)
		})
	}
}

// steadyCluster keeps its leader on a busy machine.
func steadyCluster() testcluster.Config {
	return testcluster.Config{Flags: []string{"--election-timeout", "1s"}}
}

func newScene(t *testing.T, cluster *testcluster.Cluster) *scene {
	prefix := testcluster.NewID()
	return &scene{T: t, cluster: cluster, node: cluster.Nodes[0].Caller, a: prefix + "/a é&?#", b: prefix + "/b", c: prefix + "/c"}
}

func TestEveryRuleHasACase(t *testing.T) {
	var covered []int
	for _, c := range cases {
		covered = append(covered, c.rules...)
	}
	rules := regexp.MustCompile(`(?m)^(\d+)\. (.*)`).FindAllStringSubmatch(string(must.Get(os.ReadFile("../../docs/client-rules.md"))), -1)
	for _, rule := range rules {
		if !slices.Contains(covered, must.Get(strconv.Atoi(rule[1]))) {
			t.Errorf("no case checks rule %s", rule[0])
		}
	}
	if last := slices.Max(covered); last != len(rules) {
		t.Errorf("the cases go up to rule %d, and the page has %d", last, len(rules))
	}
}
