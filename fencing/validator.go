package fencing

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/picketlock/picket/api"
)

const (
	// validateTimeout is longer than the 3 s that a node waits for a new leader.
	validateTimeout = 5 * time.Second
	// generationSize is the size of each of grantCache's two maps. An evicted
	// token costs one more call to the cluster.
	generationSize = 16_384
)

var errSharedWrite = errors.New("only an exclusive holder may write")

// A Validator asks a cluster whether a token holds a lock now. *client.Client
// is one.
type Validator interface {
	// Validate returns the strongest mode in which token holds lock. If it
	// does not hold it, the error wraps an *api.Error with api.CodeStaleToken.
	Validate(ctx context.Context, lock string, token uint64) (api.Mode, error)
}

// grantCache caches the grants that the cluster has confirmed. An entry never
// expires: it says only that the token was really granted, and the fence decides
// whether the token is stale.
//
// The fence cannot replace this cache: a made-up token between its written and
// seen would pass as a reader.
type grantCache struct {
	mu            sync.Mutex
	recent, older map[grant]api.Mode
}

type grant struct {
	lock  string
	token uint64
}

func (g *grantCache) validate(ctx context.Context, cluster Validator, a access) error {
	key := grant{a.lock, a.token}
	mode, known := g.get(key)
	if !known {
		ctx, cancel := context.WithTimeout(ctx, validateTimeout)
		defer cancel()
		var err error
		mode, err = callValidator(ctx, cluster, a)
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeStaleToken {
			return fmt.Errorf("%w: the cluster says that %d does not hold %q; take the lock again", ErrStale, a.token, a.lock)
		}
		if err != nil {
			return fmt.Errorf("ask the cluster about %q: %w", a.lock, err)
		}
	}
	g.put(key, mode)
	if a.write && mode != api.Exclusive {
		return fmt.Errorf("%w, and %d shares %q", errSharedWrite, a.token, a.lock)
	}
	return nil
}

// callValidator turns the panic of a nil pointer's method into an error. Such a
// Validator is not taken for an absent one, which would trust every caller. Nor is
// it refused outright, since a method can be written to work on nil.
func callValidator(ctx context.Context, cluster Validator, a access) (mode api.Mode, err error) {
	if v := reflect.ValueOf(cluster); (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil() {
		defer func() {
			if recover() != nil {
				err = fmt.Errorf("HTTPConfig.Validator is a nil %T: give a working one, or leave the field unset to trust callers", cluster)
			}
		}()
	}
	return cluster.Validate(ctx, a.lock, a.token)
}

func (g *grantCache) get(key grant) (api.Mode, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	mode, known := g.recent[key]
	if !known {
		mode, known = g.older[key]
	}
	return mode, known
}

func (g *grantCache) put(key grant, mode api.Mode) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.recent == nil || len(g.recent) >= generationSize {
		g.recent, g.older = map[grant]api.Mode{}, g.recent
	}
	g.recent[key] = mode
}
