package testcluster

import (
	"net"
	"os/exec"
	"testing"
)

func TestReservedPortIsFreeToListenOnButNotToReserve(t *testing.T) {
	port := Ports(t, 3) + 2
	if reserve(t, port) == nil {
		t.Errorf("port %d was reserved twice", port)
	}
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
}

func TestPortInUseIsNotReserved(t *testing.T) {
	listener, err := net.Listen("tcp", loopback(0))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if reserve(t, listener.Addr().(*net.TCPAddr).Port) == nil {
		t.Error("a port with a listener was reserved")
	}
}

func TestPausedProcessEndsWithItsTest(t *testing.T) {
	var p *Process
	t.Run("spawn", func(t *testing.T) {
		p = Spawn(t, "sleeper", exec.Command("sh", "-c", "echo up; exec sleep 600"))
		p.WaitLog("up")
		p.Pause()
	})
	if !p.Exited() {
		t.Error("the process outlived its test")
	}
}

// failureSpy records a failure that would otherwise fail the real test.
type failureSpy struct {
	testing.TB
	failed bool
}

func (s *failureSpy) Errorf(string, ...any) { s.failed = true }

func TestDataRaceInAProcessFailsTheTest(t *testing.T) {
	var spy failureSpy
	t.Run("spawn", func(t *testing.T) {
		spy.TB = t
		Spawn(&spy, "racer", exec.Command("sh", "-c", "echo 'WARNING: DATA RACE' >&2")).Wait()
	})
	if !spy.failed {
		t.Error("the race went unreported")
	}
}
