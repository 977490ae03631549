package client

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
)

// environment is the clock and the network that a client runs on. Tests replace
// both, to run in the simulated time of testing/synctest.
type environment struct {
	// now reads the clock that leases are counted on. Timers are Go's own.
	now    func() instant
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

func systemEnvironment() *environment {
	return &environment{now: now, dial: new(net.Dialer).DialContext, lookup: net.DefaultResolver.LookupNetIP}
}

// httpsProxy follows HTTPS_PROXY and NO_PROXY. It ignores HTTP_PROXY: a forward
// proxy would read the API key and the ids in plain requests.
func httpsProxy(r *http.Request) (*url.URL, error) {
	if r.URL.Scheme != "https" {
		return nil, nil
	}
	return http.ProxyFromEnvironment(r)
}
