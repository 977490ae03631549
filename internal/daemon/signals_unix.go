//go:build unix

package daemon

import (
	"os/signal"
	"syscall"
)

// A terminal lets the write through only if SIGTTOU is ignored, not if it is caught.
func ignoreTerminalStop() { signal.Ignore(syscall.SIGTTOU) }
