package conformance

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const javaClient = "../../sdk/java/picket-client"

// quickJVM suits short runs on a busy machine: no optimizing compiler, and no threads for the collector.
var quickJVM = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}

func TestJava(t *testing.T) {
	java := testcluster.Require(t, "java", "apt-get install default-jdk-headless")
	javac := testcluster.Require(t, "javac", "apt-get install default-jdk-headless")
	mvn := testcluster.Require(t, "mvn", "apt-get install maven")
	classes := t.TempDir()
	libraries := javaLibraries(t, mvn)

	compile := exec.Command(javac, "-encoding", "UTF-8", "-cp", libraries, "-d", classes)
	for _, flag := range quickJVM {
		compile.Args = append(compile.Args, "-J"+flag)
	}
	for _, folder := range []string{"src/main/java/io/github/picketlock", "src/test/java/io/github/picketlock/conformance"} {
		compile.Args = append(compile.Args, must.Get(filepath.Glob(filepath.Join(javaClient, folder, "*.java")))...)
	}
	runBuild(t, compile)

	classPath := classes + string(os.PathListSeparator) + libraries
	runSuite(t, append(append([]string{java}, quickJVM...), "-cp", classPath, "io.github.picketlock.conformance.Driver"))
}

// javaLibraries returns the class path of the client's dependencies, and of a
// logger for its warnings. Maven downloads them the first time.
func javaLibraries(t *testing.T, mvn string) string {
	file := filepath.Join(t.TempDir(), "classpath")
	resolve := exec.Command(mvn, "--batch-mode", "--quiet", "dependency:build-classpath",
		"-Dmdep.outputFile="+file, "-DincludeGroupIds=com.fasterxml.jackson.core,org.slf4j")
	resolve.Dir = javaClient
	resolve.Env = append(os.Environ(), "MAVEN_OPTS="+os.Getenv("MAVEN_OPTS")+" "+strings.Join(quickJVM, " "))
	runBuild(t, resolve)
	return string(must.Get(os.ReadFile(file)))
}

func runBuild(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd.Path, err, out)
	}
}
