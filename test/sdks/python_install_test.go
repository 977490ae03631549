//go:build slow

package sdks

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/sdkbuild"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// Each way to install gets a new virtual environment, outside the checkout.
func TestSlowPythonPackageInstalls(t *testing.T) {
	built, _ := sdkbuild.Python(t)
	testcluster.Require(t, "git", "apt-get install git")
	commands := strings.Split(strings.TrimSpace(pageBlocks(t, "docs/python.md", "sh")[0]), "\n")
	commands = append(commands, "pip install '"+built+"'/dist/*.whl")
	const program = `
import importlib.resources, picketlock
assert importlib.resources.files(picketlock).joinpath("py.typed").is_file()
with picketlock.Client() as client, client.lock("held"):
    print("holding", flush=True)
    with client.lock("gate"):
        pass
print("done")`
	for i, name := range []string{"Clone", "GitURL", "Wheel"} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			source := filepath.Join(dir, "picket", "sdk", "python")
			must.Do(t, os.CopyFS(filepath.Join(source, "src"), os.DirFS(filepath.Join(built, "src"))))
			run(t, built, nil, "cp", "pyproject.toml", "README.md", source)
			run(t, dir, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, "sh", "-ec", `
				git init -q picket
				git -C picket add .
				git -C picket -c user.name=test -c user.email=test@example.com commit -qm Test
				python3 -m venv venv
				. venv/bin/activate
				`+commands[i]+`
				rm -rf picket`)
			holdThroughFailover(t, dir, filepath.Join(dir, "venv", "bin", "python"), "-c", program)
		})
	}
}
