package ops

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// checkout is the repository's root, from this package's folder.
const checkout = "../.."

// These tests mostly wait for elections, so more can run at once than there
// are cores. The command line, which is parsed later, still has the last word.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	m.Run()
}

// must is for steps that set a test up, and can fail only on a broken machine.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(path ...string) string { return string(must(os.ReadFile(filepath.Join(path...)))) }

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}

// shell runs programs in a folder, with variables added to a clean environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

type outcome struct {
	stdout, stderr string
	code           int
}

func (s shell) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = s.dir, append(testcluster.Environ(), s.env...)
	return cmd
}

func (s shell) try(program string, args ...string) outcome {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := s.command(program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		s.t.Fatal(err)
	}
	return outcome{strings.TrimSpace(stdout.String()), stderr.String(), cmd.ProcessState.ExitCode()}
}

// run returns the output of a program that must succeed.
func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	o := s.try(program, args...)
	if o.code != 0 {
		s.t.Fatalf("%s %q: exit code %d\n%s\n%s", program, args, o.code, o.stdout, o.stderr)
	}
	return o.stdout
}
