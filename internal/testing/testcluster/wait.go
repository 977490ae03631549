package testcluster

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"
)

// Patience is how long a test waits for something that must happen. It is far
// more than a busy machine needs, so that only a real fault uses it up.
const Patience = time.Minute

// Eventually calls check until it returns nil. After Patience, which also ends
// check's context, it fails the test with "waited for <what>" and the last error.
func Eventually(t testing.TB, what string, check func(ctx context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			t.Fatalf("waited %v for %s: %v", Patience, what, err)
		case <-time.After(pause):
		}
	}
}

// Require returns the path of a program, or calls Missing. install says how to
// get it, such as "apt-get install jq".
func Require(t testing.TB, program, install string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program, install)
	}
	return path
}

// Missing skips a test that needs something which this machine lacks. If the
// variable CI is set it fails the test, so that CI cannot pass by skipping.
func Missing(t testing.TB, what, install string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s, and CI is set: %s", what, install)
	}
	t.Skipf("this test needs %s: %s", what, install)
}
