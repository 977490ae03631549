package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/picketlock/picket/internal/certs"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/reload"
)

const (
	minSecretBytes = 16
	// maxSecretFiles keeps a forwarded call's proofs, up to three for each secret,
	// within the 16 that a peer checks.
	maxSecretFiles = 5
)

// ErrExposed refuses to listen beyond loopback without authentication.
var ErrExposed = errors.New("give --keys-file and --cluster-secret-file, or --insecure to let anybody who can reach it take and revoke locks")

// security is what a node's files of keys and certificates hold. Each part is
// nil if it is off.
type security struct {
	certs   *certs.Source
	keys    *keys.Ring
	secret  *reload.Value[[][]byte]
	tlsMode TLSMode
}

// lacksAuthentication reports whether the node must stay on loopback.
func (c *Config) lacksAuthentication() bool {
	return !c.Insecure && (c.KeysFile == "" || c.ClusterSecretFile == "")
}

func loadSecurity(c *Config, exposed bool) (s security, err error) {
	if exposed && c.lacksAuthentication() {
		return s, fmt.Errorf("--listen %s is beyond loopback: %w", c.Listen, ErrExposed)
	}
	s.tlsMode = c.TLSMode
	if c.TLSCert != "" {
		if s.certs, err = certs.Load(c.TLSCert, c.TLSKey, c.CAFile, c.Log); err != nil {
			return s, err
		}
	}
	if c.KeysFile != "" {
		if s.keys, err = keys.Open(c.KeysFile, c.Log); err != nil {
			return s, err
		}
	}
	if c.ClusterSecretFile != "" {
		if s.secret, err = openSecret(c); err != nil {
			return s, err
		}
	}
	if s.tlsMode != TLSRequire {
		c.Log.Warn("until --tls-mode is require, this node also accepts connections without TLS")
	}
	switch {
	case s.keys != nil && s.secret == nil:
		c.Log.Warn("without --cluster-secret-file, whoever can reach this port can pose as a node, and needs no key")
	case s.keys != nil && s.certs == nil && exposed:
		c.Log.Warn("without --tls-cert, API keys cross the network in the clear")
	}
	return s, nil
}

// openSecret reads the cluster secrets, one from each file. Unlike the other files
// they are read again only on SIGHUP, so that the operator orders the nodes' changes.
func openSecret(c *Config) (*reload.Value[[][]byte], error) {
	var files []reload.File
	for _, path := range append([]string{c.ClusterSecretFile}, c.MoreSecretFiles...) {
		files = append(files, reload.File{Flag: "--cluster-secret-file", Path: path})
	}
	if len(files) > maxSecretFiles {
		return nil, fmt.Errorf("--cluster-secret-file may be given at most %d times", maxSecretFiles)
	}
	return reload.Open(c.Log, func(contents [][]byte) ([][]byte, error) {
		secrets := make([][]byte, len(contents))
		for i, text := range contents {
			if secrets[i] = bytes.TrimSpace(text); len(secrets[i]) < minSecretBytes {
				return nil, fmt.Errorf("--cluster-secret-file %s must hold at least %d characters: picket keys secret makes one", files[i].Path, minSecretBytes)
			}
		}
		return secrets, nil
	}, files...)
}

// secrets returns the value for raft.Config.Secrets.
func (s security) secrets() func() [][]byte {
	if s.secret == nil {
		return nil
	}
	return s.secret.Last
}

// wrap makes a listener speak TLS, if that is on.
func (s security) wrap(l net.Listener) net.Listener {
	if s.certs == nil {
		return l
	}
	config := s.certs.Server()
	config.NextProtos = []string{"h2", "http/1.1"}
	if s.tlsMode != TLSRequire {
		return optionalTLSListener{l, config}
	}
	return tls.NewListener(l, config)
}

// reload reads the files again.
func (s security) reload() {
	if s.certs != nil {
		s.certs.Reload()
	}
	if s.keys != nil {
		s.keys.Reload()
	}
	if s.secret != nil {
		s.secret.Reload()
	}
}

func (s security) dialsTLS() bool { return s.certs != nil && s.tlsMode != TLSAllow }

// dialer reaches other nodes, for one protocol. It resolves names at each dial,
// and never goes through a proxy.
func (s security) dialer(overrides []Peer, protocol string) func(context.Context, Peer) (net.Conn, error) {
	return func(ctx context.Context, to Peer) (net.Conn, error) {
		address := cmp.Or(addressIn(overrides, to.Name), to.Address)
		if !s.dialsTLS() {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
		config := s.certs.Client()
		config.NextProtos = []string{protocol}
		config.ServerName, _, _ = net.SplitHostPort(to.Address)
		return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	}
}
