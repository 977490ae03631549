//go:build linux || darwin || freebsd

package supervise

import (
	"encoding/gob"
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// instant is a reading of a monotonic clock that all processes share. Deadlines are
// sent as instants, because a relative time would grow by any pause between sending
// and receiving it.
type instant = time.Duration

func now() instant {
	var t unix.Timespec
	if err := unix.ClockGettime(sharedClock, &t); err != nil {
		panic(err) // only an unknown clock fails
	}
	return instant(t.Nano())
}

// instantOf reads the shared clock first, so that a pause between the two
// readings makes the result early and never late.
func instantOf(t time.Time) instant {
	base := now()
	return base + time.Until(t)
}

// request is a message to the guard. The first has Start and Deadline, or else Stop.
// Each later one has one field set.
type request struct {
	Start    *launch
	Deadline instant
	Signal   syscall.Signal
	Stop     bool
}

type launch struct {
	Path          string
	Args, Env     []string
	Grace, Margin time.Duration
	// Foreground gives the command the terminal, which is standard input.
	Foreground bool
	// CallerGroup gets the terminal back if the caller dies.
	CallerGroup int
}

// report is a message from the guard, with one field set.
type report struct {
	Ready   bool // the first report
	Started int  // the command's pid, which is also its group's id
	Stopped syscall.Signal
	Done    *outcome // the last report
}

type outcome struct {
	Status          syscall.WaitStatus
	Failed          *StartError
	StopRequested   bool // the command was stopped at the caller's request
	DeadlineReached bool // the command was stopped because of the deadline
	Survived        bool
}

// receive delivers the messages from r, and closes the channel once the other
// process is gone. Gob, unlike JSON, keeps arguments that are not UTF-8.
func receive[M request | report](r io.Reader) <-chan M {
	messages := make(chan M)
	go func() {
		defer close(messages)
		for decoder := gob.NewDecoder(r); ; {
			var m M
			if decoder.Decode(&m) != nil {
				return
			}
			messages <- m
		}
	}()
	return messages
}
