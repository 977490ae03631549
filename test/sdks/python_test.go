package sdks

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/sdkbuild"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/internal/testing/testdb"
)

// pytest runs tests of sdk/python on the installed wheel. Its fixture starts their nodes.
func pytest(t *testing.T, env []string, args ...string) {
	dir, python := sdkbuild.Python(t)
	env = append(env, "PICKET_BINARY="+testcluster.Binary(t))
	run(t, dir, env, python, append([]string{"-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", t.TempDir()}, args...)...)
}

func TestPythonLocks(t *testing.T) {
	t.Parallel()
	pytest(t, nil, "--ignore", "tests/test_fencing.py", "--ignore", "tests/test_asgi.py")
}

func TestPythonFencing(t *testing.T) {
	t.Parallel()
	pytest(t, startDatabases(t), "tests/test_fencing.py", "tests/test_asgi.py")
}

func TestPythonExamplesInTheManualRun(t *testing.T) {
	t.Parallel()
	_, python := sdkbuild.Python(t)
	dir, c := t.TempDir(), testcluster.Start(t, testcluster.Config{Nodes: 1})
	env := []string{endpointsOf(c), "DATABASE_URL=" + testdb.PostgreSQL(t).DSN, "PICKET_BINARY=" + testcluster.Binary(t)}
	const given = `
import picketlock
client = picketlock.Client()
def sell(token): print("sold with", token)
def route(address): print("routing to", address)
`
	var output strings.Builder
	for i, example := range append(pageBlocks(t, "README.md", "python"), pageBlocks(t, "docs/python.md", "python")...) {
		args := []string{fmt.Sprintf("example%d.py", i)}
		if strings.Contains(example, "add_middleware") {
			example += "app.build_middleware_stack()\nprint(lock_for({'root_path': '/api', 'path': '/api/stock/42/price'}), 'is fenced')"
		}
		must.Do(t, os.WriteFile(filepath.Join(dir, args[0]), []byte(given+example), 0o600))
		if strings.HasPrefix(example, "def test_") {
			args = append([]string{"-m", "pytest"}, args...)
		}
		output.WriteString(run(t, dir, env, python, args...))
	}
	for _, want := range []string{"sold with", "routing to 10.0.0.7:8080", "stock/42 is fenced", "1 passed"} {
		if !strings.Contains(output.String(), want) {
			t.Errorf("the examples did not print %q:\n%s", want, &output)
		}
	}
}

func pageBlocks(t *testing.T, page, language string) []string {
	return testcluster.CodeBlocks(string(must.Get(os.ReadFile(filepath.Join(testcluster.Root(t), page)))), language)
}
