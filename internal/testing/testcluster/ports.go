package testcluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
)

// Linux gives outgoing connections ports from 32768, and macOS from 49152.
const (
	lowestPort  = 20000
	highestPort = 32000
)

// Address reserves a loopback address until the test ends. See Ports.
func Address(t testing.TB) string {
	t.Helper()
	return loopback(Ports(t, 1))
}

// Ports reserves count consecutive TCP ports on 127.0.0.1 until the test ends,
// and returns the first. No other test, in any process, is given one of them,
// and no outgoing connection takes one, even while nothing listens there.
func Ports(t testing.TB, count int) int {
	t.Helper()
	var err error
	for range 100 {
		first := lowestPort + rand.IntN(highestPort-lowestPort-count)
		err = nil
		for port := first; port < first+count && err == nil; port++ {
			err = reserve(t, port)
		}
		if err == nil {
			return first
		}
	}
	t.Fatalf("found no %d free ports in a row: %v", count, err)
	return 0
}

// reserve holds the UDP port of the same number as a marker. The kernel gives
// it to one process at a time, and takes it back however that process ends.
func reserve(t testing.TB, port int) error {
	marker, err := net.ListenPacket("udp4", loopback(port))
	if err != nil {
		return err
	}
	t.Cleanup(func() { marker.Close() })
	// A child forked during the trial would keep the port until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	trial, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(trial)
	return syscall.Bind(trial, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
