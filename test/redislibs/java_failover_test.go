//go:build slow

package redislibs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// The example must print what its README shows: two holders on Redis, and one on Picket.
func TestSlowRedisFailoverExample(t *testing.T) {
	testcluster.Require(t, "redis-server", "apt-get install redis-server")
	project := copyMavenProject(t, "examples/redis-failover")
	if out, err := maven(t, project, "compile").CombinedOutput(); err != nil {
		t.Fatalf("compile the example: %v\n%s", err, out)
	}
	cmd := maven(t, project)
	cmd.Env = append(cmd.Env, "PATH="+testcluster.PathWithPicket(t))
	example := testcluster.Spawn(t, "the example", cmd)
	defer example.Terminate() // unlike a kill, this lets it stop its servers
	example.WaitLog("Holders on Redis: 2")
	example.WaitLog("Holders on Picket: 1")
	shown := testcluster.CodeBlocks(string(must.Get(os.ReadFile(filepath.Join(project, "README.md")))), "text")[0]
	if code := example.Wait(); code != 0 || !strings.Contains(example.Log(), shown) {
		t.Errorf("exit code %d, want 0 and this output:\n%s", code, shown)
	}
}
