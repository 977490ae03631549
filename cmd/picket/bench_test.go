package main

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/server"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func runBench(t *testing.T, endpoint string, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	code = run(t.Context(), append([]string{"bench", "--endpoints", endpoint}, args...), nil, &out, &errOut)
	return code, out.String(), errOut.String()
}

func TestBenchMeasuresAClusterAndLeavesNothingHeld(t *testing.T) {
	t.Parallel()
	cluster, err := server.StartCluster(t.Context(), server.ClusterConfig{Nodes: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	endpoint := cluster.Endpoints()[0]
	cl, err := client.New(client.Config{Endpoints: []string{endpoint}})
	if err != nil {
		t.Fatal(err)
	}
	defer cl.Close()
	before, err := cl.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}

	light := []string{"--callers", "4", "--locks", "2", "--hold", "20ms", "--warmup", "0", "--duration", "1s"}
	code, stdout, stderr := runBench(t, endpoint, append(light, "--json")...)
	var got benchReport
	if err := json.Unmarshal([]byte(stdout), &got); code != 0 || err != nil {
		t.Fatalf("exit %d, %v\n%s%s", code, err, stdout, stderr)
	}
	// Two locks, held for 20 ms at a time, allow 100 cycles a second.
	if got.Callers != 4 || got.Locks != 2 || got.Cycles == 0 || got.Rate > 105 || got.Cycle.P50 < 20 || got.Acquire.Max >= got.Cycle.Max {
		t.Errorf("got %+v", got)
	}
	after, err := cl.Status(t.Context())
	if err != nil || after.LastToken-before.LastToken < got.Cycles || after.Locks+after.Sessions != 0 {
		t.Errorf("after %d cycles from token %d: %+v, %v", got.Cycles, before.LastToken, after, err)
	}

	code, stdout, stderr = runBench(t, endpoint, light...)
	table := regexp.MustCompile(`(?s)^\d+ cycles/s: .*P99\.9 +MAX\nacquire( +\d+\.\d\d){5}\nwhole cycle( +\d+\.\d\d){5}\n$`)
	if code != 0 || !table.MatchString(stdout) || !strings.Contains(stderr, " of 1s: ") {
		t.Errorf("exit %d\n%s%s", code, stdout, stderr)
	}
}

func TestBenchRefusals(t *testing.T) {
	t.Parallel()
	nobody := testcluster.Address(t)
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{"--callers", "0"}, exitUsage, "--callers"},
		{[]string{"--callers", "10001"}, exitUsage, "--callers"},
		{[]string{"--locks", "0"}, exitUsage, "--locks"},
		{[]string{"--callers", "2", "--locks", "3"}, exitUsage, "--locks"},
		{[]string{"--duration", "0"}, exitUsage, "--duration"},
		{[]string{"--hold", "10"}, exitUsage, "--hold"},
		{[]string{"--prefix", " a"}, exitUsage, "--prefix"},
		{[]string{"--prefix", strings.Repeat("a", 502)}, exitUsage, "--prefix"},
		{[]string{"--connect-timeout", "100ms"}, exitUnavailable, nobody},
	} {
		if code, stdout, stderr := runBench(t, nobody, c.args...); code != c.code || stdout != "" || !strings.Contains(stderr, c.says) {
			t.Errorf("%q: exit %d, want %d and %q\n%s%s", c.args, code, c.code, c.says, stdout, stderr)
		}
	}
}
