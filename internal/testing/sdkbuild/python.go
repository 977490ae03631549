package sdkbuild

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// Python returns a copy of sdk/python with its wheel in dist, and an interpreter
// that has that wheel and the tests' libraries.
func Python(t testing.TB) (dir, python string) {
	t.Helper()
	dir = Build(t, "python", "# for Python "+RequirePython(t)+`
		python3 -m venv .venv
		.venv/bin/pip wheel --quiet --no-deps --wheel-dir dist .
		.venv/bin/pip install --quiet -r requirements-test.txt dist/*.whl`)
	return dir, filepath.Join(dir, ".venv", "bin", "python")
}

// RequirePython returns the version of python3, which must be able to make a venv.
func RequirePython(t testing.TB) string {
	t.Helper()
	system := testcluster.Require(t, "python3", "apt-get install python3 python3-venv")
	version, err := exec.Command(system, "-c", "import ensurepip, sys; assert sys.version_info >= (3, 10); print(sys.hexversion)").Output()
	if err != nil {
		testcluster.Missing(t, "Python 3.10 or later, with venv", "apt-get install python3 python3-venv")
	}
	return string(version)
}
