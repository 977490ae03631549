//go:build linux

// Package cli_test drives the picket program as people and scripts do, against
// real nodes.
package cli_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	m.Run()
}

// host is a folder in which shell scripts run, with picket on their path.
type host struct {
	t       *testing.T
	cluster *testcluster.Cluster
	node    *testcluster.Node
	dir     string
	env     []string
}

// newHost makes the test parallel, and gives it a cluster of that many nodes.
func newHost(t *testing.T, nodes int) *host {
	t.Helper()
	t.Parallel()
	return hostOf(t, t.TempDir(), testcluster.Start(t, testcluster.Config{Nodes: nodes}))
}

func hostOf(t *testing.T, dir string, cluster *testcluster.Cluster) *host {
	return &host{t: t, cluster: cluster, node: cluster.Nodes[0], dir: dir, env: append(testcluster.Environ(),
		"PATH="+testcluster.PathWithPicket(t), "PICKET_ENDPOINTS="+strings.Join(cluster.Endpoints(), ","), "PICKET_CONNECT_TIMEOUT=1m")}
}

func (h *host) command(args ...string) *exec.Cmd {
	cmd := exec.Command("sh", args...)
	cmd.Dir, cmd.Env = h.dir, h.env
	return cmd
}

func (h *host) start(script string) *testcluster.Process {
	h.t.Helper()
	return testcluster.Spawn(h.t, script, h.command("-c", script))
}

// run returns the output of a script that must exit with code.
func (h *host) run(code int, script string) string {
	h.t.Helper()
	return h.finish(h.start(script), code)
}

func (h *host) finish(p *testcluster.Process, code int) string {
	h.t.Helper()
	if got := p.Wait(); got != code {
		h.t.Fatalf("exit code %d, want %d; output:\n%s", got, code, p.Log())
	}
	return p.Log()
}

func (h *host) writeScript(name, body string) {
	h.t.Helper()
	// Written by another process, since a fork in a parallel test could inherit
	// the open file, and make running it fail with "text file busy".
	cmd := h.command("-c", `cat > "$0" && chmod +x "$0"`, name)
	cmd.Stdin = strings.NewReader("#!/bin/sh\n" + body + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		h.t.Fatalf("%v: %s", err, out)
	}
}

// await returns a lock's view once it has that many holders and waiters.
func (h *host) await(name string, holders, waiters int) (view api.LockView) {
	h.t.Helper()
	testcluster.Eventually(h.t, fmt.Sprintf("%d holders and %d waiters of %s", holders, waiters, name), func(ctx context.Context) (err error) {
		if view, err = h.cluster.Live()[0].Lock(ctx, name); err != nil || view.HolderCount != holders || view.WaiterCount != waiters {
			return errors.Join(err, fmt.Errorf("got %+v", view))
		}
		return nil
	})
	return view
}

// revoke takes a lock from its first holder.
func (h *host) revoke(view api.LockView) {
	h.t.Helper()
	h.run(0, fmt.Sprintf("picket revoke %s %d", view.Name, view.Holders[0].Token))
}

func (h *host) wantIn(output, text string) {
	h.t.Helper()
	if !strings.Contains(output, text) {
		h.t.Errorf("want %q in:\n%s", text, output)
	}
}
