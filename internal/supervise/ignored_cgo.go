//go:build cgo && (linux || darwin || freebsd)

package supervise

/*
#include <signal.h>
#include <stddef.h>

static unsigned long long ignored_at_start;

// The Go runtime replaces an inherited SIG_IGN with its own handler, and package
// signal remembers it only for SIGHUP and SIGINT. A constructor runs before that.
__attribute__((constructor)) static void record_ignored(void) {
	struct sigaction action;
	for (int s = 1; s <= 64; s++) {
		if (sigaction(s, NULL, &action) == 0 && action.sa_handler == SIG_IGN) {
			ignored_at_start |= 1ULL << (s - 1);
		}
	}
}

static int was_ignored(int s) { return (ignored_at_start >> (s - 1)) & 1; }
*/
import "C"

import (
	"os/signal"
	"syscall"
)

// restoreIgnored ignores the signals that this process was started to ignore, so
// that its children inherit that too. It leaves out SIGCHLD, without which wait
// fails, and SIGURG, with which the runtime preempts goroutines.
func restoreIgnored() {
	for s := syscall.Signal(1); s <= 64; s++ {
		if C.was_ignored(C.int(s)) != 0 && s != syscall.SIGCHLD && s != syscall.SIGURG {
			signal.Ignore(s)
		}
	}
}
