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
}

// NewSimulated is New for a client inside a testing/synctest bubble.
func NewSimulated(cfg Config, env Environment) (*Client, error) {
	origin := time.Now().Add(-time.Hour)
	return newClient(cfg, &environment{now: func() instant { return time.Since(origin) }, dial: env.Dial, lookup: env.Lookup})
}
