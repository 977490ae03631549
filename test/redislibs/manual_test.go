//go:build slow

package redislibs

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/redistest"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func page(t *testing.T) string {
	return string(must.Get(os.ReadFile(filepath.Join(testcluster.Root(t), "docs", "redis.md"))))
}

// examples returns the code blocks of one language in docs/redis.md.
func examples(t *testing.T, language string) []string {
	blocks := testcluster.CodeBlocks(page(t), language)
	if len(blocks) == 0 {
		t.Fatalf("docs/redis.md has no %s block", language)
	}
	return blocks
}

var aToken = regexp.MustCompile(`\b\d{16}\b`)

// What the page's examples leave out. Each sell prints its token.
const (
	pythonFrame = "def sell(token): print('sold with', token)\nEXAMPLE"
	jsFrame     = "const sell = (token) => console.log('sold with', token);\nEXAMPLE\nredis.disconnect();"
	javaFrame   = `import org.redisson.*; import org.redisson.api.*; import org.redisson.config.*;
		class Example {
			public static void main(String[] arguments) { EXAMPLE System.exit(0); }
			static void sell(long token) { System.out.println("sold with " + token); }
		}`
	goFrame = `package main
		import ("context"; "fmt"; "github.com/go-redsync/redsync/v4"; "github.com/go-redsync/redsync/v4/redis/goredis/v9"; "github.com/redis/go-redis/v9")
		func main() { if err := example(context.Background()); err != nil { panic(err) } }
		func example(ctx context.Context) error { EXAMPLE }
		func sell(token uint64) error { _, err := fmt.Println("sold with", token); return err }`
)

// TestSlowManualExamples runs the page's examples against picket dev, on other ports.
func TestSlowManualExamples(t *testing.T) {
	_, python := buildPython(t)
	classes := classPath(t, copyMavenProject(t, "test/redislibs/java"), "--quiet")
	http, redis := testcluster.Ports(t, 3), testcluster.Ports(t, 3)
	dev := exec.Command(testcluster.Binary(t), "dev", "--port", strconv.Itoa(http), "--redis-port", strconv.Itoa(redis), "--data-dir", t.TempDir())
	testcluster.Spawn(t, "picket dev", dev).WaitLog("Ctrl-C")
	ports := strings.NewReplacer("7400", strconv.Itoa(http), "6379", strconv.Itoa(redis), "6380", strconv.Itoa(redis+1), "6381", strconv.Itoa(redis+2))
	node := testcluster.NewCaller(t, net.JoinHostPort("127.0.0.1", strconv.Itoa(http)), nil)

	t.Run("console", func(t *testing.T) { typeIntoShell(t, examples(t, "console")[0], ports) })

	t.Run("commands", func(t *testing.T) {
		_, table, _ := strings.Cut(page(t), "| group | commands |")
		table, _, _ = strings.Cut(table, "\n\n")
		table = regexp.MustCompile(`\(.*?\)`).ReplaceAllString(table, "") // options
		names := regexp.MustCompile(`[A-Z][A-Z_.]{2,}`).FindAllString(table, -1)
		if len(names) == 0 {
			t.Fatal("the page has no table of commands")
		}
		for _, name := range names {
			reply := must.Get(redistest.Dial(t, ports.Replace("127.0.0.1:6379"), nil).Do(name))
			if text := redistest.Format(reply); strings.Contains(text, "unknown command") {
				t.Errorf("the page lists %s, which gives %s", name, text)
			}
		}
	})

	dir := t.TempDir()
	must.Do(t, os.Symlink(filepath.Join(buildNode(t), "node_modules"), filepath.Join(dir, "node_modules")))
	for _, c := range []struct {
		language, frame, file string
		command               []string
	}{
		{"python", pythonFrame, "example.py", []string{python}},
		{"js", jsFrame, "example.mjs", []string{"node"}},
		{"go", goFrame, "example.go", []string{"go", "run", "-C", buildRedsync(t)}},
		{"java", javaFrame, "Example.java", []string{"java", "-XX:TieredStopAtLevel=1", "-cp", classes}},
	} {
		for _, example := range examples(t, c.language) {
			t.Run(c.language, func(t *testing.T) {
				file := filepath.Join(dir, c.file)
				must.Do(t, os.WriteFile(file, []byte(strings.Replace(c.frame, "EXAMPLE", ports.Replace(example), 1)), 0o600))
				out := output(t, append(c.command, file)...)
				events := must.Get(node.Events(t.Context(), "stock/42", 0)).Events
				if len(events) == 0 || !strings.Contains(out, "sold with "+strconv.FormatUint(events[len(events)-1].Token, 10)) {
					t.Errorf("the example printed %q, and the lock's events are %+v", out, events)
				}
				if view := must.Get(node.Lock(t.Context(), "stock/42")); len(view.Holders) != 0 {
					t.Errorf("the example left the lock held: %+v", view.Holders)
				}
			})
		}
	}
}

// typeIntoShell runs a console block, and compares the output. The first token
// that is printed takes the place of the page's.
func typeIntoShell(t *testing.T, block string, ports *strings.Replacer) {
	testcluster.Require(t, "redis-cli", "apt-get install redis-server")
	testcluster.Require(t, "curl", "apt-get install curl")
	asOnTerminal := strings.NewReplacer("redis-cli", "redis-cli --no-raw", "curl", "curl --silent")
	var token string
	for _, step := range strings.Split(block, "$ ")[1:] {
		command, want, _ := strings.Cut(step, "\n")
		command = asOnTerminal.Replace(ports.Replace(command))
		got := output(t, "sh", "-c", aToken.ReplaceAllString(command, token))
		if token == "" {
			token = aToken.FindString(got)
		}
		if want = aToken.ReplaceAllString(want, token); got != want {
			t.Errorf("%s printed %q, and the page shows %q", command, got, want)
		}
	}
}

func output(t *testing.T, command ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 2*testcluster.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(testcluster.Environ(), "no_proxy=*")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}
