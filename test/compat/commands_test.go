package compat

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func picket(t *testing.T, env []string, args ...string) (stdout string, code int) {
	t.Helper()
	cmd := exec.Command(testcluster.Binary(t), args...)
	cmd.Env = append(testcluster.Environ(), env...)
	out, err := cmd.Output()
	if err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

var (
	helpHeading    = regexp.MustCompile(`^[A-Z][\w ]*:$`)
	helpSubcommand = regexp.MustCompile(`^  ([a-z][a-z-]*) +[A-Z]`)
	helpFlag       = regexp.MustCompile(`^ +(?:(-\w), )?(--[\w-]+)`)
	helpVariable   = regexp.MustCompile(`\[\$(\w+)\]`)
)

// addCommand reads the help of a command, and of every command below it.
func (s surface) addCommand(t *testing.T, path ...string) {
	command := strings.Join(append([]string{"command picket"}, path...), " ")
	s.add(command)
	help, _ := picket(t, nil, slices.Concat(path, []string{"--help"})...)
	_, help, _ = strings.Cut(help, "\nUsage:\n")
	section := "Usage:"
	for line := range strings.SplitSeq(help, "\n") {
		option, subcommand := helpFlag.FindStringSubmatch(line), helpSubcommand.FindStringSubmatch(line)
		switch {
		case helpHeading.MatchString(line):
			section = line
		case section == "Usage:" || section == "Examples:":
		case option != nil:
			s.add(command, option[2])
			if option[1] != "" {
				s.add(command, option[2], "or", option[1])
			}
			if variable := helpVariable.FindStringSubmatch(line); variable != nil {
				s.add(command, option[2], "or", variable[1])
			}
		case subcommand != nil:
			s.addCommand(t, slices.Concat(path, subcommand[1:])...)
		}
	}
}

// addExitCodes provokes each exit code that the manual lists.
func (s surface) addExitCodes(t *testing.T, c *testcluster.Cluster) {
	must.Get(c.Nodes[0].Acquire(t.Context(), api.AcquireRequest{Lock: "held", TTLMs: new(api.MaxDuration.Milliseconds())}))
	files := t.TempDir()
	plainFile, keysFile := filepath.Join(files, "plain"), filepath.Join(files, "keys.json")
	must.Do(t, os.WriteFile(plainFile, nil, 0o600))
	picket(t, nil, "keys", "add", "someone", "--role", "admin", "--keys-file", keysFile)
	withKeys := testcluster.New(t, testcluster.Config{Nodes: 1, KeysFile: keysFile})
	withKeys.Nodes[0].Start()
	withKeys.WaitReady()

	env := []string{"PICKET_ENDPOINTS=" + c.Nodes[0].URL, "PICKET_CA_FILE=" + c.CAFile, "PICKET_CONNECT_TIMEOUT=1m"}
	for cause, args := range map[string][]string{
		"success":                {"run", "free", "--", "true"},
		"the command's own code": {"run", "free", "--", "sh", "-c", "exit 3"},
		"the command's signal":   {"run", "free", "--", "sh", "-c", "kill -TERM $$"},
		"a refused change":       {"member", "remove", "n1"},
		"an unknown flag":        {"run", "--no-such-flag"},
		"an unknown command":     {"no-such-command"},
		"an invalid name":        {"acquire", " padded"},
		"no quorum":              {"show", "held", "--connect-timeout", "100ms", "--endpoints", testcluster.Address(t)},
		"a busy lock":            {"run", "-n", "held", "--", "true"},
		"a busy lock with -E 9":  {"run", "-n", "-E", "9", "held", "--", "true"},
		"a stale token":          {"validate", "held", "1"},
		"an ended claim":         {"renew", testcluster.NewID()},
		"a missing key":          {"show", "held", "--ca-file=", "--endpoints", withKeys.Nodes[0].URL},
		"a command with no mode": {"run", "free", "--", plainFile},
		"a missing command":      {"run", "free", "--", filepath.Join(files, "missing")},
	} {
		_, code := picket(t, env, args...)
		s.add("exit", strconv.Itoa(code), "for", cause)
	}
}
