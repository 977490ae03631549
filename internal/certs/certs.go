// Package certs turns a node's certificate files into TLS configurations, and
// follows the files as they are renewed.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/picketlock/picket/internal/reload"
)

// Source holds a node's certificate, and the authorities that it trusts for
// its peers. It is safe for concurrent use.
type Source struct {
	pair  *reload.Value[*tls.Certificate]
	roots *reload.Value[*x509.CertPool] // nil means the system's
}

// Load reads the PEM files. With no caFile, peers are checked against the
// system's authorities. A change is noticed within a second. While the files
// are bad, as between the renewal of a certificate and that of its key, the
// last good ones stay in use.
func Load(certFile, keyFile, caFile string, log *slog.Logger) (*Source, error) {
	if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	pair, err := reload.Open(log, func(pem [][]byte) (*tls.Certificate, error) {
		pair, err := tls.X509KeyPair(pem[0], pem[1])
		if err != nil {
			return nil, fmt.Errorf("--tls-cert %s with --tls-key %s: %w", certFile, keyFile, err)
		}
		if end := pair.Leaf.NotAfter; time.Now().After(end) {
			return nil, fmt.Errorf("--tls-cert %s expired at %s: renew it", certFile, end.Format(time.RFC3339))
		}
		return &pair, nil
	}, reload.File{Flag: "--tls-cert", Path: certFile}, reload.File{Flag: "--tls-key", Path: keyFile})
	if err != nil {
		return nil, err
	}
	if caFile == "" {
		return &Source{pair: pair}, nil
	}
	roots, err := reload.Open(log, func(pem [][]byte) (*x509.CertPool, error) {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(pem[0]) {
			return nil, fmt.Errorf("--ca-file %s holds no PEM certificate", caFile)
		}
		return pool, nil
	}, reload.File{Flag: "--ca-file", Path: caFile})
	if err != nil {
		return nil, err
	}
	return &Source{pair: pair, roots: roots}, nil
}

// Server returns a new configuration for the node's port. Each handshake
// presents the certificate that is current then.
func (s *Source) Server() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.pair.Get(), nil },
	}
}

// Client returns a new configuration for dialling a peer. It trusts the
// authorities that are current now, so call it for each dial.
func (s *Source) Client() *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.roots != nil {
		config.RootCAs = s.roots.Get()
	}
	return config
}

// Reload reads the files now.
func (s *Source) Reload() {
	s.pair.Reload()
	if s.roots != nil {
		s.roots.Reload()
	}
}

// Expiry returns the end of the certificate in use.
func (s *Source) Expiry() time.Time { return s.pair.Get().Leaf.NotAfter }
