package client

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/picketlock/picket/internal/clock"
)

// environment is the clock and the network that a client runs on. Tests replace
// both, to run in the simulated time of testing/synctest.
type environment struct {
	// now reads the clock that leases are counted on. Timers are Go's own.
	now func() instant
	// driftShare says how much of a lease to give up for that clock's errors: one part in so many.
	driftShare time.Duration
	dial       func(ctx context.Context, network, address string) (net.Conn, error)
	lookup     func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

func systemEnvironment() *environment {
	env := &environment{dial: new(net.Dialer).DialContext, lookup: net.DefaultResolver.LookupNetIP}
	env.now, env.driftShare = newLeaseClock(now, clock.Raw)
	return env
}

// httpsProxy follows HTTPS_PROXY and NO_PROXY. It ignores HTTP_PROXY: a forward
// proxy would read the API key and the ids in plain requests.
func httpsProxy(r *http.Request) (*url.URL, error) {
	if r.URL.Scheme != "https" {
		return nil, nil
	}
	return http.ProxyFromEnvironment(r)
}
