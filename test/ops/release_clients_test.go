//go:build slow

package ops

import (
	"path/filepath"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestSlowReleaseOfTheClients(t *testing.T) {
	testcluster.Require(t, "mvn", "apt-get install maven")
	testcluster.Require(t, "npm", "apt-get install npm")
	testcluster.Require(t, "python3", "apt-get install python3 python3-venv")
	repo := taggedCopy(t)
	repo.run("scripts/release", "clients")
	dist := shell{t: t, dir: filepath.Join(repo.dir, "dist")}
	dist.run("sha256sum", "-c", "SHA256SUMS")
	const unzip = "python3 -m zipfile -l "
	for list, want := range map[string]string{
		"tar -tzf picketlock-*.tgz":                "package/dist/index.d.ts",
		unzip + "picketlock-*.whl":                 "picketlock/py.typed",
		unzip + "picket-client-*.jar":              "picketlock/Picket.class",
		unzip + "picket-spring-boot-starter-*.jar": "spring/Locked.class",
		unzip + "picket-shedlock-*.jar":            "shedlock/PicketLockProvider.class",
		"cat picket-client-*.pom":                  "jackson-core",
		"cat picket-parent-*.pom":                  "<packaging>pom</packaging>",
	} {
		wantText(t, dist.run("sh", "-c", list), want)
	}

	first := readFile(dist.dir, "SHA256SUMS")
	repo.run("scripts/release", "clients")
	if second := readFile(dist.dir, "SHA256SUMS"); second != first {
		t.Errorf("one commit gave two sets of packages:\n%s%s", first, second)
	}
}
