package testcluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// ReleasedCommit is the last release. It reads and writes format 1 only.
const ReleasedCommit = "9ca976b"

// Released returns the path of the picket program of ReleasedCommit. It builds
// that program from git's history once, and keeps it in the user's cache.
func Released(t testing.TB) string {
	t.Helper()
	dir, lock, err := LockCacheDir("release-" + ReleasedCommit)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	path := filepath.Join(dir, "picket")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	// The rename keeps an interrupted build from passing for a finished one.
	if err := runIn(ReleasedSource(t), "go", "build", "-race=false", "-buildvcs=false", "-o", path+".new", "./cmd/picket"); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		t.Fatal(err)
	}
	return path
}

// ReleasedSource returns a temporary folder with the files of ReleasedCommit.
func ReleasedSource(t testing.TB) string {
	t.Helper()
	Require(t, "git", "apt-get install git")
	root, dir := Root(t), t.TempDir()
	if runIn(root, "git", "cat-file", "-e", ReleasedCommit) != nil {
		Missing(t, "commit "+ReleasedCommit, "use a git clone with its full history")
	}
	if err := runIn(root, "sh", "-c", `git archive "$0" | tar -x -C "$1"`, ReleasedCommit, dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func runIn(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
