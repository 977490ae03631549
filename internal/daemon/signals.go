package daemon

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// Signals catches the routine signals that would end or suspend a server.
//
// Go's runtime already discards SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH and their
// like. That leaves SIGHUP; SIGPIPE, from a write to a closed stderr; and
// SIGTTOU, from a background job's write to its terminal.
type Signals struct{ hangups chan os.Signal }

// CatchSignals makes routine signals harmless for the rest of the process's
// life, so that one which arrives during shutdown cannot cut that short.
func CatchSignals() Signals {
	s := Signals{hangups: make(chan os.Signal, 1)}
	signal.Notify(s.hangups, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ignoreTerminalStop()
	return s
}

// OnHangup calls reload for each SIGHUP, including one that came since
// CatchSignals, until stop is called.
func (s Signals) OnHangup(reload func()) (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-s.hangups:
				reload()
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		running.Wait()
	}
}
