package testcluster

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

const module = "github.com/picketlock/picket"

var (
	buildPlain          = sync.OnceValues(func() (string, error) { return build("") })
	buildWithFailpoints = sync.OnceValues(func() (string, error) { return build("failpoints") })
)

// Binary returns the path of the picket program, built from this checkout, with
// the race detector if the test has it. The variable PICKET_TEST_BINARY names
// another to use, such as one with a planted bug.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("PICKET_TEST_BINARY"); path != "" {
		return path
	}
	path, err := buildPlain()
	if err != nil {
		t.Fatalf("build picket: %v", err)
	}
	return path
}

// FailpointBinary is Binary, built so that package failpoint takes effect.
func FailpointBinary(t testing.TB) string {
	t.Helper()
	path, err := buildWithFailpoints()
	if err != nil {
		t.Fatalf("build picket with failpoints: %v", err)
	}
	return path
}

// Race reports whether the test was built with the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// PathWithPicket returns a value for PATH on which Binary is found as picket.
func PathWithPicket(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.Symlink(Binary(t), filepath.Join(dir, "picket")); err != nil {
		t.Fatal(err)
	}
	return dir + string(filepath.ListSeparator) + os.Getenv("PATH")
}

// Root returns the checkout's top folder.
func Root(t testing.TB) string {
	t.Helper()
	root, err := findRoot()
	if err != nil {
		t.Fatal(err)
	}
	return root
}

var findRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find the module with go list: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// build keeps one binary for each checkout in the user's cache. The go command
// does not link again what is up to date, so test packages share one link.
func build(tags string) (string, error) {
	root, err := findRoot()
	if err != nil {
		return "", err
	}
	if err := dependOn(root); err != nil {
		return "", err
	}
	race := fmt.Sprintf("-race=%t", Race())
	dir, lock, err := LockCacheDir(fmt.Sprintf("%.8x", sha256.Sum256([]byte(root+race+tags))))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	path := filepath.Join(dir, "picket")
	return path, runIn(root, "go", "build", race, "-tags="+tags, "-buildvcs=false", "-o", path, "./cmd/picket")
}

// dependOn lists the checkout's folders. `go test` notes what a test reads, so
// it will not reuse a cached result after the server's source has changed.
func dependOn(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}

// LockCacheDir makes a folder in the user's cache, and keeps other processes
// out of it until lock is closed.
func LockCacheDir(name string) (dir string, lock *os.File, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", nil, err
	}
	dir = filepath.Join(cache, "picket-test", name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	if lock, err = os.Open(dir); err != nil {
		return "", nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		lock.Close()
		return "", nil, err
	}
	return dir, lock, nil
}
