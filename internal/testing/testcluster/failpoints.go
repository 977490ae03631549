package testcluster

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
)

var buildWithFailpoints = sync.OnceValues(func() (string, error) {
	root, err := findRoot()
	if err != nil {
		return "", err
	}
	if err := dependOn(root); err != nil {
		return "", err
	}
	race := fmt.Sprintf("-race=%t", Race())
	dir, lock, err := LockCacheDir(fmt.Sprintf("failpoints-%.8x", sha256.Sum256([]byte(root+race))))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	path := filepath.Join(dir, "picket")
	return path, runIn(root, "go", "build", race, "-tags=failpoints", "-buildvcs=false", "-o", path, "./cmd/picket")
})

// FailpointBinary is Binary, built so that package failpoint takes effect.
func FailpointBinary(t testing.TB) string {
	t.Helper()
	path, err := buildWithFailpoints()
	if err != nil {
		t.Fatalf("build picket with failpoints: %v", err)
	}
	return path
}
