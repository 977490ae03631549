package test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// typist stands in for the pause that a person makes after a background command.
const typist = `waiters() { curl -s localhost:7400/v1/status | sed -E 's/.*"waiters":([0-9]+).*/\1/'; }
queued() { while [ "$(waiters)" -le "$1" ]; do sleep 0.01; done; }
`

// TestLockKindsPage types each console block of the page into a shell, and
// compares the output. An ellipsis there stands for any number.
func TestLockKindsPage(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"bash", "curl", "jq"} {
		testcluster.Require(t, program, "apt-get install "+program)
	}
	page, err := os.ReadFile("../docs/lock-kinds.md")
	if err != nil {
		t.Fatal(err)
	}
	script, want := typist, ""
	for _, block := range testcluster.CodeBlocks(string(page), "console") {
		for line := range strings.Lines(block) {
			switch command, typed := strings.CutPrefix(line, "$ "); {
			case !typed:
				want += line
			case strings.HasSuffix(command, "&\n"):
				script += fmt.Sprintf("before=$(waiters)\n%squeued $before\n", command)
			default:
				script += command
			}
		}
	}
	if want == "" {
		t.Fatal("the page has no examples")
	}

	n := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	cmd := exec.Command("bash", "-c", strings.ReplaceAll(script, "localhost:7400", n.Listen))
	cmd.Env = append(testcluster.Environ(), "no_proxy=*")
	shell := testcluster.Spawn(t, "bash", cmd)
	shell.Wait()
	got, lines := strings.Split(shell.Log(), "\n"), strings.Split(want, "\n")
	for i, line := range lines {
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(line), "…", `\d+`) + "$"
		if i >= len(got) || !regexp.MustCompile(pattern).MatchString(got[i]) {
			t.Fatalf("line %d of the output is not %q", i+1, line)
		}
	}
}
