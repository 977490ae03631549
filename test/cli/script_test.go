//go:build linux

package cli_test

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// TestScripts runs testdata/*.txtar, which share two nodes and so keep to lock
// names of their own. $PICKET_ENDPOINTS is a plain node. $SECURE has TLS, by
// $CA_FILE, and the keys $ADMIN_KEY and $READ_KEY. Nothing listens at $DEAD.
func TestScripts(t *testing.T) {
	h := newHost(t, 1)
	addKey := func(role string) string {
		return strings.TrimSpace(h.run(0, "picket keys add "+role+" --role "+role+" --keys-file keys.json 2>/dev/null"))
	}
	admin, reader := addKey("admin"), addKey("read")
	secure := testcluster.Start(t, testcluster.Config{Nodes: 1, TLS: true, KeysFile: filepath.Join(h.dir, "keys.json"), Key: admin})
	vars := []string{
		"PATH=" + testcluster.PathWithPicket(t), "GORACE=atexit_sleep_ms=0",
		"PICKET_ENDPOINTS=" + h.node.Listen, "PICKET_CONNECT_TIMEOUT=1m", "DEAD=" + testcluster.Address(t),
		"SECURE=" + secure.Nodes[0].Listen, "CA_FILE=" + secure.CAFile, "ADMIN_KEY=" + admin, "READ_KEY=" + reader,
	}
	testscript.Run(t, testscript.Params{
		Dir:   "testdata",
		Setup: func(env *testscript.Env) error { env.Vars = append(env.Vars, vars...); return nil },
		Cmds:  map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "eval": eval, "until": until},
	})
}

// exits CODE PROGRAM ARGS... runs a program that must exit with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err, code := ts.Exec(args[1], args[2:]...), 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err, code = nil, exit.ExitCode()
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// eval sets the variables that the last program printed.
func eval(ts *testscript.TestScript, _ bool, _ []string) {
	for line := range strings.Lines(ts.ReadFile("stdout")) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		ts.Setenv(name, value)
	}
}

// until PATTERN PROGRAM ARGS... repeats a program until its output matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), testcluster.Patience)
	defer cancel()
	for pattern := regexp.MustCompile(args[0]); ; {
		ts.Check(ts.Exec(args[1], args[2:]...))
		if pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		select {
		case <-ctx.Done():
			ts.Fatalf("the output never matched")
		case <-time.After(50 * time.Millisecond):
		}
	}
}
