package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/picketlock/picket/internal/redisapi"
)

// redisFront is a node's Redis port. It listens before there is a service to serve.
type redisFront struct {
	*redisapi.Server
	listener net.Listener
}

func (c *Config) checkRedis() error {
	_, _, listenErr := net.SplitHostPort(c.RedisListen)
	switch {
	case c.RedisListen == "" && c.RedisAdvertise != "":
		return errors.New("--redis-advertise needs --redis-listen")
	case c.RedisListen != "" && listenErr != nil:
		return fmt.Errorf("--redis-listen must be HOST:PORT, such as 127.0.0.1:6379, not %q", c.RedisListen)
	case c.RedisAdvertise != "" && !canDial(c.RedisAdvertise):
		return fmt.Errorf("--redis-advertise must be a HOST:PORT that clients can reach, such as 10.0.0.1:6379, not %q", c.RedisAdvertise)
	}
	return nil
}

func canDial(address string) bool {
	const maxHostBytes = 253
	host, port, _ := net.SplitHostPort(address)
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0 && !isWildcard(host) && len(host) <= maxHostBytes &&
		!strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r == '/' || r == '@' })
}

func isWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

// listenRedis opens the Redis port, if there is one, and fills in RedisAdvertise.
func listenRedis(c *Config) (*redisFront, error) {
	if c.RedisListen == "" {
		return nil, nil
	}
	listener, err := listen(c.RedisListen)
	if err != nil {
		return nil, fmt.Errorf("%w: change %s", err, cmp.Or(c.redisFlag, "--redis-listen"))
	}
	bound := listener.Addr().(*net.TCPAddr)
	switch exposed := !bound.IP.IsLoopback(); {
	case exposed && c.lacksAuthentication():
		listener.Close()
		return nil, fmt.Errorf("--redis-listen %s is beyond loopback: %w", c.RedisListen, ErrExposed)
	case exposed && c.KeysFile != "" && c.TLSCert == "":
		c.Log.Warn("without --tls-cert, Redis clients send their API keys across the network in the clear")
	}
	host, _, _ := net.SplitHostPort(c.RedisListen)
	if isWildcard(host) {
		host, _, _ = net.SplitHostPort(addressIn(c.Peers, c.Name))
	}
	c.RedisAdvertise = cmp.Or(c.RedisAdvertise, net.JoinHostPort(host, strconv.Itoa(bound.Port)))
	return &redisFront{listener: listener}, nil
}

func (f *redisFront) closeListener() {
	if f != nil {
		f.listener.Close()
	}
}

// secureRedis returns the value for redisapi.Config.Secure.
func (s security) secureRedis() func(net.Conn) net.Conn {
	if s.certs == nil {
		return func(conn net.Conn) net.Conn { return conn }
	}
	config := s.certs.Server()
	if s.tlsMode != TLSRequire {
		return func(conn net.Conn) net.Conn { return optionalTLS(conn, config) }
	}
	return func(conn net.Conn) net.Conn { return tls.Server(conn, config) }
}

// RedisAddr returns the HOST:PORT on which the node serves the Redis protocol, or "".
func (n *Node) RedisAddr() string {
	if n.redis == nil {
		return ""
	}
	return n.redis.listener.Addr().String()
}
