//go:build linux || darwin || freebsd

package supervise

import (
	"encoding/gob"
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// instant is a reading of a clock that all processes share and nobody sets.
// A deadline travels as one, since "five seconds from now" would grow by any
// pause between its writing and its reading.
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

// order is a message to the guard. The first has Start and Deadline, unless it
// is End. Each later one has one field.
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
	StopRequested   bool // the caller had the command ended
	DeadlineReached bool // the deadline had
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
