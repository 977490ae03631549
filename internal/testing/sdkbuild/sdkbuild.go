// Package sdkbuild builds the clients in sdk/ for tests. It builds a copy in the
// user's cache, so that the checkout stays clean and test packages share one build.
package sdkbuild

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// generated names the folders that a build by hand leaves in the checkout.
var generated = []string{"node_modules", "dist", "target", "build", ".venv", "__pycache__", ".mypy_cache", ".ruff_cache", ".pytest_cache"}

// Build returns a copy of sdk/language in which the shell script has run. The
// copy is used again until the sources or the script change.
func Build(t testing.TB, language, script string) string {
	t.Helper()
	return BuildFolder(t, "sdk/"+language, script)
}

// BuildFolder is Build for any folder, given by its path from the checkout's top.
func BuildFolder(t testing.TB, folder, script string) string {
	t.Helper()
	language := filepath.Base(folder)
	files, hash := readSources(t, filepath.Join(testcluster.Root(t), folder))
	cache, lock, err := testcluster.LockCacheDir(fmt.Sprintf("%s-%.8x", language, sha256.Sum256(append(hash, script...))))
	must.Do(t, err)
	defer lock.Close()
	dir, finished := filepath.Join(cache, language), filepath.Join(cache, "finished")
	if _, err := os.Stat(finished); err == nil {
		return dir
	}
	must.Do(t, os.RemoveAll(dir))
	for name, data := range files {
		path := filepath.Join(dir, name)
		must.Do(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must.Do(t, os.WriteFile(path, data, 0o644))
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", folder, err, out)
	}
	must.Do(t, os.WriteFile(finished, nil, 0o600))
	return dir
}

func readSources(t testing.TB, dir string) (files map[string][]byte, hash []byte) {
	files, sources, sum := map[string][]byte{}, os.DirFS(dir), sha256.New()
	must.Do(t, fs.WalkDir(sources, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && slices.Contains(generated, entry.Name()):
			return fs.SkipDir
		case !entry.IsDir():
			files[name], err = fs.ReadFile(sources, name)
			fmt.Fprintf(sum, "%q %q\n", name, files[name])
		}
		return err
	}))
	return files, sum.Sum(nil)
}
