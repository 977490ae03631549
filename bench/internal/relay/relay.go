// Package relay delays TCP connections on loopback, to stand in for a network.
//
// The relay notes when it reads each piece of a stream, and writes the piece one
// delay later. It keeps reading meanwhile, so it adds latency but does not limit
// how many messages are in flight.
package relay

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/picketlock/picket/internal/load"
)

// Each direction of a connection holds at most maxPieces pieces of pieceBytes.
const (
	pieceBytes = 64 << 10
	maxPieces  = 1024
)

// Serve relays each connection to target, with the delay in each direction. It
// returns once the listener and all its connections are closed.
func Serve(listener net.Listener, target string, delay time.Duration) error {
	var open sync.WaitGroup
	defer open.Wait()
	for {
		caller, err := listener.Accept()
		if err != nil {
			return err
		}
		open.Go(func() {
			defer caller.Close()
			server, err := net.Dial("tcp", target)
			if err != nil {
				return // the caller sees its connection close, and dials again
			}
			open.Go(func() { forward(server, caller, delay) })
			forward(caller, server, delay)
		})
	}
}

type piece struct {
	data []byte
	due  time.Time
}

// forward copies until either side fails, and then closes both.
func forward(to, from net.Conn, delay time.Duration) {
	pieces := make(chan piece, maxPieces)
	go func() {
		defer close(pieces)
		for buffer := make([]byte, pieceBytes); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			pieces <- piece{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	_ = deliver(to, pieces) // both ends learn of a failure from the close
	to.Close()
	from.Close()
	for range pieces { // until the reader has ended
	}
}

// deliver waits on a timerfd. An idle Go program sleeps in whole milliseconds,
// so time.Sleep would be up to a millisecond late.
func deliver(to net.Conn, pieces <-chan piece) error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return err
	}
	timer := os.NewFile(uintptr(fd), "timerfd")
	defer timer.Close()
	var expirations [8]byte
	for p := range pieces {
		if wait := time.Until(p.due); wait > 0 {
			if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(wait.Nanoseconds())}, nil); err != nil {
				return err
			}
			if _, err := timer.Read(expirations[:]); err != nil {
				return err
			}
		}
		if _, err := to.Write(p.data); err != nil {
			return err
		}
	}
	return nil
}

// RoundTrips sends a byte count times to addr, which must lead to the listener,
// and times its echo.
func RoundTrips(addr string, listener net.Listener, count int) (load.Latency, error) {
	near, err := net.Dial("tcp", addr)
	if err != nil {
		return load.Latency{}, err
	}
	defer near.Close()
	far, err := listener.Accept()
	if err != nil {
		return load.Latency{}, err
	}
	defer far.Close()
	var times load.Histogram
	for range count {
		began := time.Now()
		if err := errors.Join(pass(near, far), pass(far, near)); err != nil {
			return load.Latency{}, err
		}
		times.Add(time.Since(began))
	}
	return times.Latency(), nil
}

func pass(from, to net.Conn) error {
	var b [1]byte
	if _, err := from.Write(b[:]); err != nil {
		return err
	}
	_, err := io.ReadFull(to, b[:])
	return err
}
