//go:build slow

package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const apidiff = "golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5"

func TestSlowNoExportedGoNameIsGone(t *testing.T) {
	released, today := filepath.Join(t.TempDir(), "released"), filepath.Join(t.TempDir(), "today")
	run(t, testcluster.ReleasedSource(t), "go", "run", apidiff, "-m", "-w", released, module)
	run(t, testcluster.Root(t), "go", "run", apidiff, "-m", "-w", today, module)
	if report := run(t, ".", "go", "run", apidiff, "-m", "-incompatible", released, today); report != "" {
		t.Errorf("these changes break programs written against %s:\n%s", testcluster.ReleasedCommit, report)
	}
	// The same comparison, the other way round, shows that it can fail.
	if report := run(t, ".", "go", "run", apidiff, "-m", "-incompatible", today, released); !strings.Contains(report, "removed") {
		t.Errorf("apidiff missed the names that %s lacks:\n%s", testcluster.ReleasedCommit, report)
	}
}

// The program in testdata/embedded was written against the release. Never edit
// it to make this test pass.
func TestSlowProgramOutsideTheModuleBuildsANode(t *testing.T) {
	root, dir := testcluster.Root(t), t.TempDir()
	must.Do(t, os.CopyFS(dir, os.DirFS("testdata/embedded")))
	for _, file := range []string{"go.mod", "go.sum"} {
		must.Do(t, os.WriteFile(filepath.Join(dir, file), must.Get(os.ReadFile(filepath.Join(root, file))), 0o600))
	}
	run(t, dir, "go", "mod", "edit", "-module", "example.com/embedded", "-require", module+"@v0.0.0", "-replace", module+"="+root)
	const want = "granted through raft\nbusy through httpapi\nholders: 1\n"
	if got := run(t, dir, "go", "run", ".", testcluster.Address(t), t.TempDir()); got != want {
		t.Errorf("the program printed:\n%swant:\n%s", got, want)
	}
}
