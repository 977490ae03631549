//go:build slow

package fsm_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// workLine matches a statement that counts work or resets the count.
var workLine = regexp.MustCompile(`^\s*s\.work( \+= .*|\+\+| = 0)$`)

const skipSwitch = `package fsm

import "os"

var skippedLine = os.Getenv("PICKET_SKIPPED_LINE")
`

// TestSlowEveryWorkLineIsPinned removes each line that counts work, in turn, and
// expects the frozen logs to notice. To need only one build, an overlay makes each
// line conditional on an environment variable.
func TestSlowEveryWorkLineIsPinned(t *testing.T) {
	overlay, lines := switchableWorkLines(t)
	if len(lines) < 14 {
		t.Fatalf("format 1 has 14 such lines, but found only %v", lines)
	}
	binary := filepath.Join(t.TempDir(), "fsm.test")
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	replayWithout := func(line string) (string, error) {
		cmd := exec.CommandContext(t.Context(), binary, "-test.failfast", "-test.run=^TestFrozenLogsReplay$")
		cmd.Env = append(os.Environ(), "PICKET_SKIPPED_LINE="+line)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := replayWithout(""); err != nil {
		t.Fatalf("with every line in place: %v\n%s", err, out)
	}
	for _, line := range lines {
		if out, err := replayWithout(line); err == nil || !strings.Contains(out, "diverges") {
			t.Errorf("nothing diverges without %s: %v\n%s", line, err, out)
		}
	}
}

// switchableWorkLines returns the path of the overlay, and the lines as file:number.
func switchableWorkLines(t *testing.T) (overlay string, lines []string) {
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	names, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		source := strings.Split(string(readFile(t, name)), "\n")
		for i, text := range source {
			if workLine.MatchString(text) {
				line := fmt.Sprintf("%s:%d", name, i+1)
				lines, source[i] = append(lines, line), fmt.Sprintf("if skippedLine != %q { %s }", line, text)
			}
		}
		replace[name] = write(name, strings.Join(source, "\n"))
	}
	replace["skip_switch.go"] = write("skip_switch.go", skipSwitch)
	list, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		t.Fatal(err)
	}
	return write("overlay.json", string(list)), lines
}
