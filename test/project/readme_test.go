package project

import (
	"context"
	"database/sql"
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const (
	devCommand   = "go run ./cmd/picket dev"
	testCommand  = "go test ./..."
	buildCommand = "go build ./cmd/picket"
)

// TestReadmeCommands runs each line of the README's shell blocks, and compares
// its output with the comment that follows it. Ports and tokens differ from run
// to run, and the program is the one that is built once for all tests.
func TestReadmeCommands(t *testing.T) {
	picket := "'" + testcluster.Binary(t) + "'"
	adapt := strings.NewReplacer("go run ./cmd/picket", picket, buildCommand, "true", "./picket", picket)
	testcluster.Require(t, "curl", "apt-get install curl")
	lines := strings.Split(strings.TrimSpace(strings.Join(testcluster.CodeBlocks(read(t, "README.md"), "sh"), "")), "\n")
	if lines[0] != devCommand {
		t.Fatalf("the README begins with %q", lines[0])
	}
	address := startDev(t, adapt.Replace(devCommand))
	aToken := regexp.MustCompile(`\b\d{16}\b`)
	var output, token string
	for _, line := range lines[1:] {
		if shown, isOutput := strings.CutPrefix(line, "# "); isOutput {
			// An election adds the time that a request was held to its lease.
			want := strings.NewReplacer("…", ".*", "30000", `3\d{4}`).Replace(aToken.ReplaceAllString(regexp.QuoteMeta(shown), `\d{16}`))
			if !regexp.MustCompile("^" + want + "\n$").MatchString(output) {
				t.Errorf("the README shows %s\nbut the output is %s", shown, output)
			}
		} else if line != testCommand { // which is running now
			line = aToken.ReplaceAllString(strings.ReplaceAll(adapt.Replace(line), "localhost:7400", address), token)
			cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
			cmd.Env = append(testcluster.Environ(), "PICKET_ENDPOINTS="+address, "no_proxy=*")
			out, err := cmd.Output()
			if err != nil {
				t.Fatalf("%s: %v", line, err)
			}
			if output = string(out); token == "" {
				token = aToken.FindString(output)
			}
		}
	}

	err := lockFromGo(t.Context(), []string{address}, func(ctx context.Context, _ uint64) error { return errors.Join(ctx.Err(), errWorked) })
	if err == nil || err.Error() != errWorked.Error() {
		t.Errorf("the Go example gave %v, want the work's own error", err)
	}
}

var errWorked = errors.New("worked")

// startDev returns the first node's address.
func startDev(t *testing.T, command string) string {
	cmd := exec.Command("sh", "-c", "exec "+command+` --port 0 --data-dir "$1"`, "sh", t.TempDir())
	dev := testcluster.Spawn(t, "picket dev", cmd)
	dev.WaitLog("Ctrl-C")
	return regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(dev.Log())
}

func TestReadmeGoCodeIsThisFiles(t *testing.T) {
	own := strings.ReplaceAll(read(t, "test/project/readme_test.go"), "\t", "")
	for _, block := range testcluster.CodeBlocks(read(t, "README.md"), "go") {
		if !strings.Contains(own, strings.ReplaceAll(block, "\t", "")) {
			t.Errorf("nothing compiles this block:\n%s", block)
		}
	}
}

func lockFromGo(ctx context.Context, endpoints []string, work func(context.Context, uint64) error) error {
	c, err := client.New(client.Config{Endpoints: endpoints, TTL: 10 * time.Second})
	if err != nil {
		return err
	}
	defer c.Close()

	lock, err := c.Lock(ctx, "stock/42") // waits; renews in the background
	if err != nil {
		return err
	}
	err = work(lock.Context(), lock.Token()) // the context ends before the lease can
	return errors.Join(err, lock.Unlock(ctx))
}

// Package fencing runs this call against PostgreSQL. Here it only has to compile.
var _ = func(ctx context.Context, tx *sql.Tx, token uint64) error {
	if err := fencing.PostgreSQL.Write(ctx, tx, "stock/42", token); err != nil {
		return err // fencing.ErrStale, if a later holder has been here
	}
	return nil
}
