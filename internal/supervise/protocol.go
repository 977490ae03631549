//go:build linux || darwin || freebsd

package supervise

import (
	"encoding/gob"
	"io"
	"syscall"
	"time"
)

// request is a message to the guard. The first has Start and Lease, or else Stop.
// Each later one has one field set.
type request struct {
	Start  *launch
	Lease  *guardLease
	Signal syscall.Signal
	Stop   bool
}

// guardLease is a Lease in a form that another process can use.
type guardLease struct {
	End           deadline
	Grace, Margin time.Duration
}

func (l Lease) forGuard() *guardLease { return &guardLease{deadlineAt(l.Deadline), l.Grace, l.Margin} }

type launch struct {
	Path      string
	Args, Env []string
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
