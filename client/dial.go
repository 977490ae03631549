package client

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"time"
)

// nextAddressAfter is how long a dial has before the next address is tried too.
const nextAddressAfter = 250 * time.Millisecond

// resolve returns a host's addresses in a fixed order, however the name server
// rotates them. Those of the resolver's preferred IP version come first.
func (env *environment) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	found, err := env.lookup(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	ips := make([]netip.Addr, len(found))
	for i, ip := range found {
		ips[i] = ip.Unmap()
	}
	preferIPv6 := len(ips) > 0 && ips[0].Is6()
	slices.SortFunc(ips, netip.Addr.Compare) // IPv4 first
	if preferIPv6 {
		slices.Reverse(ips)
	}
	return ips, nil
}

// dialFrom connects to one of a host's addresses, starting with number first.
// net.Dialer always starts with the same address, and a frozen node's kernel
// still accepts connections, so it would return to that node for ever.
func (env *environment) dialFrom(ctx context.Context, address string, first uint32) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ips, err := env.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		conn net.Conn
		err  error
	}
	results := make(chan result)
	var winner net.Conn
	var firstErr error
	for started, finished := 0, 0; finished < started || winner == nil && started < len(ips); {
		var next <-chan time.Time
		if winner == nil && started < len(ips) {
			ip := ips[(int(first%uint32(len(ips)))+started)%len(ips)]
			go func() {
				conn, err := env.dial(ctx, "tcp", net.JoinHostPort(ip.String(), port))
				results <- result{conn, err}
			}()
			started, next = started+1, time.After(nextAddressAfter)
		}
		select {
		case <-next:
		case r := <-results:
			switch finished++; {
			case r.err != nil:
				firstErr = cmp.Or(firstErr, r.err)
			case winner != nil:
				r.conn.Close()
			default:
				winner = r.conn
				cancel()
			}
		}
	}
	if winner == nil {
		return nil, firstErr
	}
	return winner, nil
}
