//go:build slow

package ops

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const testTag = "v0.77.1"

// taggedCopy commits the checkout's files, as they are now, to a new repository.
func taggedCopy(t *testing.T) shell {
	testcluster.Require(t, "git", "apt-get install git")
	repo := shell{t, t.TempDir(), []string{
		"GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
	}}
	repo.run("git", "init", "-q", "-b", "main")
	repo.run("git", "--work-tree", must(filepath.Abs(checkout)), "add", "-A")
	repo.run("git", "commit", "-q", "-m", "Release")
	repo.run("git", "reset", "-q", "--hard")
	repo.run("git", "tag", testTag)
	return repo
}

// wantWorkingProgram runs `picket dev` in an empty folder, and takes a lock.
func wantWorkingProgram(t *testing.T, binary string) {
	elsewhere := shell{t: t, dir: t.TempDir()}
	wantText(t, elsewhere.run(binary, "version"), "picket "+testTag+" (")
	port := testcluster.Ports(t, 3)
	dev := testcluster.Spawn(t, "picket dev", elsewhere.command(binary, "dev", "--port", strconv.Itoa(port)))
	node := testcluster.NewCaller(t, fmt.Sprintf("127.0.0.1:%d", port), nil)
	request := api.AcquireRequest{Lock: "installed", ID: testcluster.NewID()}
	testcluster.Eventually(t, "a grant", func(ctx context.Context) error {
		_, err := node.Acquire(ctx, request)
		return err
	})
	if status := must(node.Status(t.Context())); status.Version != testTag {
		t.Errorf("the node says that it runs %q, want %s", status.Version, testTag)
	}
	for _, embedded := range []string{"/ui/", "/openapi.json"} {
		check(t, node.Do(t.Context(), "GET", embedded, nil, nil))
	}
	if code := dev.Terminate(); code != 0 {
		t.Errorf("picket dev exited with code %d", code)
	}
}

func TestSlowGoInstallFromGit(t *testing.T) {
	repo, bin := taggedCopy(t), t.TempDir()
	// Picket comes from the copy, and its libraries from this machine's module
	// cache. A cache of the test's own keeps the made-up tag out of that one.
	user := shell{t, t.TempDir(), []string{
		"GOBIN=" + bin, "GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0",
		"GOPROXY=file://" + filepath.Join(repo.run("go", "env", "GOMODCACHE"), "cache", "download"),
		"GOPRIVATE=github.com/picketlock", "GONOPROXY=github.com/picketlock", "GOSUMDB=off",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repo.dir + ".insteadOf",
		"GIT_CONFIG_VALUE_0=https://github.com/picketlock/picket",
	}}
	repo.run("go", "list", "-deps", "./cmd/picket") // fills the module cache
	user.run("go", "install", "github.com/picketlock/picket/cmd/picket@latest")
	wantWorkingProgram(t, filepath.Join(bin, "picket"))
}

func TestSlowReleaseArchive(t *testing.T) {
	repo := taggedCopy(t)
	platform := runtime.GOOS + "/" + runtime.GOARCH
	name := fmt.Sprintf("picket_%s_%s_%s", testTag, runtime.GOOS, runtime.GOARCH)
	if made := repo.run("scripts/release", platform); made != "dist/"+name+".tar.gz" {
		t.Fatalf("the script made %q, want %s", made, name)
	}
	dist := shell{t: t, dir: filepath.Join(repo.dir, "dist")}
	dist.run("sha256sum", "-c", "SHA256SUMS")
	unpacked := t.TempDir()
	dist.run("tar", "-xzf", name+".tar.gz", "-C", unpacked)
	wantText(t, readFile(unpacked, name, "deploy/systemd/picket.service"), "picket serve")
	wantText(t, readFile(unpacked, name, "LICENSE"), "Apache License")
	for _, listed := range strings.Fields(readFile(checkout, "scripts/release-files")) {
		must(os.Stat(filepath.Join(unpacked, name, listed)))
	}
	binary := filepath.Join(unpacked, name, "picket")
	wantWorkingProgram(t, binary)
	if runtime.GOOS == "linux" {
		program := must(elf.Open(binary))
		defer program.Close()
		if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Error("the program is not static")
		}
	}

	first := readFile(dist.dir, "SHA256SUMS")
	repo.run("scripts/release", platform)
	if second := readFile(dist.dir, "SHA256SUMS"); second != first {
		t.Errorf("one commit gave two archives:\n%s%s", first, second)
	}

	writeFile(t, filepath.Join(repo.dir, "note"), "a change")
	if o := repo.try("scripts/release", platform); o.code == 0 || !strings.Contains(o.stderr, "has changes") {
		t.Errorf("a changed checkout was released as %s: %+v", testTag, o)
	}
	repo.run("git", "add", "note")
	repo.run("git", "commit", "-q", "-m", "Go past the tag")
	wantText(t, repo.run("scripts/release", platform), "picket_v0.77.2-0.", repo.run("git", "rev-parse", "--short=12", "HEAD"))
}
