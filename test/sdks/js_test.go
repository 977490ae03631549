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

func TestJSLocks(t *testing.T) {
	t.Parallel()
	dir, c := sdkbuild.JS(t), testcluster.Start(t, testcluster.Config{Nodes: 1})
	run(t, dir, []string{endpointsOf(c)}, "node", "--test", "test/locks.test.mjs", "test/faults.test.mjs", "test/endpoints.test.mjs")
}

func TestJSFencing(t *testing.T) {
	t.Parallel()
	run(t, sdkbuild.JS(t), startDatabases(t), "node", "--test", "test/fencing.test.mjs")
}

// installJS returns a new project, outside the checkout, that has the package.
func installJS(t *testing.T, others ...string) string {
	dir := t.TempDir()
	must.Do(t, os.WriteFile(filepath.Join(dir, "package.json"), []byte("{}"), 0o600))
	run(t, dir, nil, "npm", append([]string{"install", "--no-audit", "--no-fund", "--prefer-offline", filepath.Join(sdkbuild.JS(t), "picketlock.tgz")}, others...)...)
	return dir
}

func TestJSPackageWorksFromImportAndRequire(t *testing.T) {
	t.Parallel()
	dir := installJS(t)
	const program = `
		const picket = new Picket();
		picket.withLock("held", () => { console.log("holding"); return picket.withLock("gate", () => {}); }).then(() => console.log("done"));`
	holdThroughFailover(t, dir, "node", "--input-type=module", "-e", `import { Picket } from "picketlock";`+program)
	holdThroughFailover(t, dir, "node", "--input-type=commonjs", "-e", `const { Picket } = require("picketlock");`+program)
}

// Each example is compiled in strict mode against the installed package, and run.
func TestJSExamplesInTheManualRun(t *testing.T) {
	t.Parallel()
	tools := filepath.Join(sdkbuild.JS(t), "node_modules")
	dir := installJS(t, filepath.Join(tools, "pg"), filepath.Join(tools, "@types", "pg"), filepath.Join(tools, "@types", "node"), "--ignore-scripts")
	read := func(page string) []string {
		return testcluster.CodeBlocks(string(must.Get(os.ReadFile(filepath.Join(testcluster.Root(t), page)))), "ts")
	}
	examples := append(read("README.md"), read("docs/typescript.md")...)
	const given = `
		const sell = async (token: number, signal?: AbortSignal) => console.log("sold with", token, signal?.aborted);
		const route = (address: string | undefined) => console.log("routing to", address);`
	args := []string{"--strict", "--target", "es2022", "--module", "node16", "--skipLibCheck"}
	for i, example := range examples {
		if !strings.Contains(example, "new Picket(") {
			example = `import { Picket } from "picketlock"; await using picket = new Picket();` + "\n" + example
		}
		name := fmt.Sprintf("example%d.mts", i)
		must.Do(t, os.WriteFile(filepath.Join(dir, name), []byte(given+"\n"+example), 0o600))
		args = append(args, name)
	}
	run(t, dir, nil, filepath.Join(tools, ".bin", "tsc"), args...)

	env := []string{endpointsOf(testcluster.Start(t, testcluster.Config{Nodes: 1})), "DATABASE_URL=" + testdb.PostgreSQL(t).DSN}
	var output strings.Builder
	for i := range examples {
		output.WriteString(run(t, dir, env, "node", fmt.Sprintf("example%d.mjs", i)))
	}
	for _, want := range []string{"sold with", "routing to 10.0.0.7:8080"} {
		if !strings.Contains(output.String(), want) {
			t.Errorf("the examples did not print %q:\n%s", want, &output)
		}
	}
}
