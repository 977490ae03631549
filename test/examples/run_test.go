// Package examples runs the shell, Python and Java clients against real clusters.
package examples

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// language starts a program that takes a lock, prints its token, and holds it
// until its input ends. Times are in seconds.
type language struct {
	name    string
	command func(lock, ttl, wait string) *exec.Cmd
}

// prepare functions skip the test if the language is not installed.
var languages = map[string]func(t *testing.T) language{"shell": shell, "python": python, "java": java}

func shell(t *testing.T) language {
	testcluster.Require(t, "curl", "apt-get install curl")
	if _, err := os.Stat("/proc/uptime"); err != nil {
		testcluster.Missing(t, "Linux", "run it in a container")
	}
	return language{"shell", func(lock, ttl, wait string) *exec.Cmd {
		return exec.Command("../../examples/shell/with-lock.sh", "-t", ttl, "-w", wait, lock,
			"sh", "-c", `echo "holding with token $PICKET_TOKEN"; exec cat`)
	}}
}

func python(t *testing.T) language {
	path := testcluster.Require(t, "python3", "apt-get install python3")
	return language{"python", func(lock, ttl, wait string) *exec.Cmd {
		// -S keeps out all but the standard library.
		return exec.Command(path, "-B", "-S", "../../examples/python/hold.py", lock, ttl, wait)
	}}
}

func java(t *testing.T) language {
	const install = "apt-get install default-jdk-headless"
	compiler, machine := testcluster.Require(t, "javac", install), testcluster.Require(t, "java", install)
	classes := t.TempDir()
	build := exec.Command(compiler, "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "--release", "17", "-Xlint:all", "-Werror",
		"-d", classes, "../../examples/java/Picket.java", "../../examples/java/Hold.java")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("javac: %v\n%s", err, out)
	}
	return language{"java", func(lock, ttl, wait string) *exec.Cmd {
		return exec.Command(machine, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classes, "Hold", lock, ttl, wait)
	}}
}

// settings are what a program is run with.
type settings struct {
	lock        string
	ttl, wait   int
	endpoints   []string
	key, caFile string
	cluster     string
}

type program struct {
	*testcluster.Process
	t     *testing.T
	input io.Closer
}

func (l language) start(t *testing.T, s settings) program {
	t.Helper()
	cmd := l.command(s.lock, strconv.Itoa(s.ttl), strconv.Itoa(s.wait))
	cmd.Env = append(testcluster.Environ(), "LC_ALL=C.UTF-8",
		"PICKET_ENDPOINTS="+strings.Join(s.endpoints, ", "), "PICKET_API_KEY="+s.key, "PICKET_CA_FILE="+s.caFile, "PICKET_CLUSTER="+s.cluster)
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	return program{testcluster.Spawn(t, l.name, cmd), t, input}
}

var holding = regexp.MustCompile(`holding with token (\d+)`)

// token waits until the program holds its lock.
func (p program) token() uint64 {
	p.t.Helper()
	p.WaitLog("holding with token ")
	token, err := strconv.ParseUint(holding.FindStringSubmatch(p.Log())[1], 10, 64)
	if err != nil {
		p.t.Fatal(err)
	}
	return token
}

// finish ends the program's work, which must then count as protected.
func (p program) finish() {
	p.t.Helper()
	p.input.Close()
	p.exits(0, "")
}

func (p program) exits(code int, saying string) {
	p.t.Helper()
	if got := p.Wait(); got != code || !strings.Contains(p.Log(), saying) {
		p.t.Fatalf("exit code %d, want %d and the words %q", got, code, saying)
	}
}

// awaitLock polls until ok accepts the lock's view.
func awaitLock(t *testing.T, node *testcluster.Node, name, what string, ok func(api.LockView) bool) {
	t.Helper()
	testcluster.Eventually(t, what, func(ctx context.Context) error {
		view, err := node.Lock(ctx, name)
		if err == nil && !ok(view) {
			return fmt.Errorf("the lock is %+v", view)
		}
		return err
	})
}

// wantHistory compares the lock's events with words such as "granted, ended released".
func wantHistory(t *testing.T, node *testcluster.Node, name, want string) {
	t.Helper()
	var page api.EventPage
	testcluster.Eventually(t, "the history", func(ctx context.Context) (err error) {
		page, err = node.Events(ctx, name, 0)
		return err
	})
	var story []string
	for _, event := range page.Events {
		story = append(story, strings.TrimSpace(string(event.Type)+" "+string(event.Reason)))
	}
	if got := strings.Join(story, ", "); got != want {
		t.Errorf("history of %s:\n got %s\nwant %s", name, got, want)
	}
}
