//go:build linux && cgo

package cli_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestIgnoredSignalsAreInheritedAsWithFlock(t *testing.T) {
	testcluster.Require(t, "flock", "apt-get install util-linux")
	h := newHost(t, 1)
	for _, traps := range []string{":", "trap '' TERM", "trap '' HUP INT QUIT PIPE ALRM TERM USR1 USR2 TSTP TTIN TTOU WINCH XFSZ 40"} {
		const script = "%s; exec %s grep SigIgn /proc/self/status"
		got, want := h.run(0, fmt.Sprintf(script, traps, "picket run job --")), h.run(0, fmt.Sprintf(script, traps, "flock file"))
		if got != want {
			t.Errorf("after %s the command has %q, and under flock %q", traps, got, want)
		}
	}
}

func TestIgnoredSignalDoesNotEndAWait(t *testing.T) {
	h := newHost(t, 1)
	h.run(0, "picket acquire --ttl 1h job")
	waiter := h.start("trap '' TERM QUIT; exec picket run job -- true")
	view := h.await("job", 1, 1)
	waiter.Signal(syscall.SIGTERM)
	waiter.Signal(syscall.SIGQUIT)
	h.revoke(view)
	h.finish(waiter, 0)
}
