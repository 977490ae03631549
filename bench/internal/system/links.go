package system

import (
	"context"
	"net"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/picketlock/picket/bench/internal/relay"
	"github.com/picketlock/picket/internal/load"
)

const roundTripTrials = 200

// links returns the address at which other nodes reach each target: the target
// itself or, if the lab has a Delay, a port of a new relay. The relay is a process
// of its own, so that it does not queue behind the callers' goroutines.
func (l *Lab) links(targets []string) ([]string, error) {
	if l.Delay == 0 {
		return targets, nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	group, err := l.newGroup("relay", 1)
	if err != nil {
		return nil, err
	}
	addrs, err := l.ports.Take(len(targets))
	if err != nil {
		return nil, err
	}
	group[0].Args = []string{self, relayArg, l.Delay.String()}
	for i, addr := range addrs {
		group[0].Args = append(group[0].Args, addr+"="+targets[i])
	}
	// The relay opens its own address last, to show that it is ready.
	group[0].Args = append(group[0].Args, group[0].Addr+"=")
	if err := group.Start(); err != nil {
		return nil, err
	}
	return addrs, group.Await(context.Background(), func(context.Context) error {
		conn, err := net.Dial("tcp", group[0].Addr)
		if err == nil {
			conn.Close()
		}
		return err
	})
}

// serveRelay takes routes of the form ADDRESS=TARGET.
func serveRelay(delayText string, routes []string) error {
	runtime.GOMAXPROCS(1) // a second thread would only take processor time from the servers
	delay, err := time.ParseDuration(delayText)
	if err != nil {
		return err
	}
	failed := make(chan error)
	for _, route := range routes {
		addr, target, _ := strings.Cut(route, "=")
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		go func() { failed <- relay.Serve(listener, target, delay) }()
	}
	return <-failed
}

// RoundTrip measures a link like those between the lab's nodes.
func (l *Lab) RoundTrip() (load.Latency, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return load.Latency{}, err
	}
	defer listener.Close()
	addrs, err := l.links([]string{listener.Addr().String()})
	if err != nil {
		return load.Latency{}, err
	}
	return relay.RoundTrips(addrs[0], listener, roundTripTrials)
}
