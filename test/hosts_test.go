//go:build unix

package test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// logToFullPipe makes a node's stderr a pipe that is full, and that nobody reads.
func logToFullPipe(t *testing.T, n *testcluster.Node) (closePipe func()) {
	dir := t.TempDir()
	pipe, script := filepath.Join(dir, "pipe"), filepath.Join(dir, "script")
	must.Do(t, syscall.Mkfifo(pipe, 0o600))
	fd := must.Get(syscall.Open(pipe, syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0))
	for err := error(nil); err == nil; {
		_, err = syscall.Write(fd, []byte{'.'})
	}
	file := os.NewFile(uintptr(fd), pipe)
	t.Cleanup(func() { file.Close() })
	must.Do(t, os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nexec '%s' \"$@\" 2>'%s'\n", n.Binary, pipe), 0o700))
	n.Binary = script
	return func() { file.Close() }
}

// This test is not parallel, since a fork elsewhere would keep the script open
// for writing, and it could not be run.
func TestNodeOutlivesTheReaderOfItsLog(t *testing.T) {
	n := testcluster.New(t, testcluster.Config{Nodes: 1}).Nodes[0]
	closePipe := logToFullPipe(t, n)
	u := newUser(t, n)
	n.Start()
	u.hold("a", "with a full pipe", terms{})
	if code := n.Terminate(); code != 0 {
		t.Errorf("with a full pipe, it exited with %d", code)
	}

	n.Start()
	n.WaitReady()
	closePipe()
	awaitMetric(t, n, `picket_log_lines_dropped_total [1-9]\d*`)
	u.hold("b", "with a closed pipe", terms{})
	if code := n.Terminate(); code != 0 {
		t.Errorf("with a closed pipe, it exited with %d", code)
	}
}

func TestRoutineSignalsAndReload(t *testing.T) {
	t.Parallel()
	const secret = "the first line of the secret\nand its second line\n"
	c := testcluster.New(t, testcluster.Config{})
	files := make([]string, len(c.Nodes))
	for i, text := range []string{"a secret that is out of date", secret, "\uFEFF" + strings.ReplaceAll(secret, "\n", "\r\n")} {
		n := c.Nodes[i]
		files[i] = filepath.Join(t.TempDir(), "secret")
		must.Do(t, os.WriteFile(files[i], []byte(text), 0o600))
		n.Flags, n.Peers = []string{"--cluster-secret-file", files[i]}, "\uFEFF"+strings.ReplaceAll(n.Peers, ",", "\r\n")
		n.Start()
	}
	n := c.Nodes[0]
	n.WaitLog("listening")
	for _, signal := range []syscall.Signal{syscall.SIGPIPE, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGTTOU, syscall.SIGWINCH} {
		n.Signal(signal)
	}
	must.Do(t, os.WriteFile(files[0], []byte("short"), 0o600))
	n.Signal(syscall.SIGHUP)
	n.WaitLog("the last good contents stay in use")

	// The cluster can form only when all three have the same secret.
	must.Do(t, os.WriteFile(files[0], []byte(secret), 0o600))
	n.Signal(syscall.SIGHUP)
	c.WaitReady()
	newUser(t, n).hold("a", "A", terms{})
}

// TestTurningOnTLS takes the modes from the manual's steps. After each restart
// every node must serve a renewal, and the leader must reach every member.
func TestTurningOnTLS(t *testing.T) {
	t.Parallel()
	steps := regexp.MustCompile(`(?m)^\d\. Restart each node .*--tls-mode (\w+)`).FindAllStringSubmatch(string(must.Get(os.ReadFile("../docs/security.md"))), -1)
	if len(steps) != 3 {
		t.Fatalf("the manual has the steps %q", steps)
	}
	c := testcluster.New(t, testcluster.Config{TLS: true})
	tlsFlags, secure := c.Nodes[0].Flags, map[*testcluster.Node]*testcluster.Caller{}
	for _, n := range c.Nodes {
		secure[n], n.Caller, n.Flags = n.Caller, testcluster.NewCaller(t, n.Listen, nil), nil
		n.Start()
	}
	u := newUser(t, c.Nodes...)
	grant := u.hold("a", "A", terms{})
	renewThrough := func(nodes ...*testcluster.Node) {
		for _, n := range nodes {
			_, err := u.via(n).renew(grant.ID)
			u.ok(err)
		}
	}
	for i, step := range steps {
		for _, n := range c.Nodes {
			n.Terminate()
			renewThrough(c.Live()...)
			n.Flags = append(slices.Clone(tlsFlags), "--tls-mode", step[1])
			n.Start()
			n.WaitReady()
			renewThrough(c.Nodes...)
			awaitFullTolerance(t, n)
		}
		if i == 1 {
			for _, n := range c.Nodes {
				n.Caller = secure[n]
			}
			renewThrough(c.Nodes...)
		}
	}
	if _, err := testcluster.NewCaller(t, c.Nodes[0].Listen, nil).Status(t.Context()); err == nil {
		t.Error("at the end, a node still answers without TLS")
	}
}

func awaitFullTolerance(t *testing.T, n *testcluster.Node) {
	t.Helper()
	testcluster.Eventually(t, "the leader to reach every member", func(ctx context.Context) error {
		var members api.Cluster
		if err := n.Do(ctx, http.MethodGet, "/v1/members", nil, &members); err != nil || members.FailureTolerance != 1 {
			return fmt.Errorf("got %+v (error: %w)", members, err)
		}
		return nil
	})
}
