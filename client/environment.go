package client

import (
	"context"
	"net"
)

// environment is the clock and the network that a client runs on. Tests replace
// both, to run in the simulated time of testing/synctest.
type environment struct {
	// now reads the clock that leases are counted on. Timers are Go's own.
	now  func() instant
	dial func(ctx context.Context, network, address string) (net.Conn, error)
}

func systemEnvironment() *environment {
	return &environment{now: now, dial: new(net.Dialer).DialContext}
}
