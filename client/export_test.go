package client

import (
	"context"
	"net"
	"net/netip"
	"time"
)

// Environment is a simulated clock and network.
type Environment struct {
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// The clocks run at these multiples of simulated time. A RawRate of zero
	// means that there is no raw clock.
	SteadyRate, RawRate float64
}

// NewSimulated is New for a client inside a testing/synctest bubble.
func NewSimulated(cfg Config, sim Environment) (*Client, error) {
	origin := time.Now().Add(-time.Hour)
	at := func(rate float64) time.Duration { return time.Duration(float64(time.Since(origin)) * rate) }
	env := &environment{dial: sim.Dial, lookup: sim.Lookup}
	env.now, env.driftShare = newLeaseClock(
		func() instant { return at(sim.SteadyRate) },
		func() (time.Duration, bool) { return at(sim.RawRate), sim.RawRate != 0 })
	return newClient(cfg, env)
}
