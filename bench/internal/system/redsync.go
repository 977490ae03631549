package system

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/picketlock/picket/internal/load"
)

// DefaultRedisPool is go-redis's own limit on the connections to one server.
func DefaultRedisPool() int { return 10 * runtime.GOMAXPROCS(0) }

// redsyncDriver drives every system that speaks the Redis protocol, so that only
// the addresses differ between them.
type redsyncDriver struct {
	pool int
	// wait follows each write with WAIT for one replica.
	wait bool
}

func newRedsyncDriver(lab *Lab) redsyncDriver {
	logging.Disable() // the client logs each dial that comes too early
	return redsyncDriver{pool: lab.RedisPool}
}

func (d redsyncDriver) recipe() string {
	recipe := fmt.Sprintf("redsync on go-redis, with a pool of %d", d.pool)
	if d.wait {
		recipe += ", and `WAIT 1`"
	}
	return recipe
}

func (d redsyncDriver) connect(addrs ...string) Client {
	var clients []*redis.Client
	var pools []redsyncredis.Pool
	for _, addr := range addrs {
		options := &redis.Options{Addr: addr, PoolSize: d.pool}
		if d.wait {
			options.PipelinePoolSize = -1 // pipelines then use the same pool as other commands
		}
		c := redis.NewClient(options)
		if d.wait {
			c.AddHook(waitHook{c})
		}
		clients, pools = append(clients, c), append(pools, goredis.NewPool(c))
	}
	locks := redsync.New(pools...)
	open := func(_ context.Context, name string) (load.Mutex, error) {
		return redisMutex{locks.NewMutex(name, redsync.WithExpiry(leaseTTL), redsync.WithTries(math.MaxInt32))}, nil
	}
	return Client{open, func() {
		for _, c := range clients {
			c.Close()
		}
	}}
}

type redisMutex struct{ mutex *redsync.Mutex }

func (m redisMutex) Lock(ctx context.Context) (uint64, error) { return 0, m.mutex.LockContext(ctx) }

func (m redisMutex) Unlock(ctx context.Context) error {
	if released, err := m.mutex.UnlockContext(ctx); !released {
		return errors.Join(errors.New("a majority did not release the lock"), err)
	}
	return nil
}

// waitHook sends each of redsync's writes in a pipeline with WAIT. WAIT covers only
// its own connection's writes, and the pipeline saves it a round trip.
type waitHook struct{ client *redis.Client }

func (waitHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (waitHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h waitHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if name := cmd.Name(); name != "set" && name != "evalsha" && name != "eval" {
			return next(ctx, cmd)
		}
		pipeline := h.client.Pipeline()
		if err := pipeline.Process(ctx, cmd); err != nil {
			return err
		}
		// With no timeout, WAIT answers only once the replica has the write.
		wait := pipeline.Do(ctx, "wait", 1, 0)
		_, _ = pipeline.Exec(ctx) // each command keeps its own error
		if wait.Err() != nil {
			return wait.Err()
		}
		return cmd.Err()
	}
}
