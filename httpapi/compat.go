package httpapi

import (
	"github.com/picketlock/picket/internal/forward"
	"github.com/picketlock/picket/internal/service"
)

// serviceFromConfig serves programs that were written before Config had a
// Service, and that cannot make one, since its package is internal. It builds
// one from Config's Keys, DialLeader, TLS and MaxWaits.
func serviceFromConfig(c Config) *service.Service {
	return service.New(service.Config{
		Node: service.RaftNode(c.Node), Forwarder: forward.New(c.Node, c.DialLeader, c.TLS),
		Keys: c.Keys, MaxWaits: c.MaxWaits, Metrics: c.Metrics, Log: c.Log,
	})
}
