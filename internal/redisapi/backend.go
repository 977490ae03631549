package redisapi

import (
	"context"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/service"
)

// backend is what the front needs of a [service.Service]. Tests replace it, to
// choose each batch's outcome.
type backend interface {
	KeysOn() bool
	Authenticate(*service.Caller) *api.Error
	Redis(context.Context, *service.Caller, *keyspace.Batch) ([]string, *api.Error)
	Topology() *service.Topology
	NewSubscriber(*service.Caller) *service.Subscriber
}
