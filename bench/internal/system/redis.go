package system

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/picketlock/picket/bench/internal/proc"
)

type redisSet struct {
	name    string
	servers proc.Group
	version string
	driver  redsyncDriver
	// addrs is where the client connects.
	addrs []string
}

// startRedlock starts five independent Redis servers that keep nothing on disk.
// Their client does the replicating. It sits beside the first server, as the other
// systems' clients sit beside the leader, and reaches the rest as a node would.
func startRedlock(_ context.Context, lab *Lab) (System, error) {
	r, err := newRedisSet(lab, NameRedlock, 5, "--appendonly", "no")
	if err != nil {
		return nil, err
	}
	others, err := lab.links(r.servers[1:].Addrs())
	if err != nil {
		return nil, err
	}
	r.addrs = append(r.addrs, others...)
	return r, r.servers.Start()
}

// startRedis starts one Redis server that keeps nothing on disk.
func startRedis(_ context.Context, lab *Lab) (System, error) {
	r, err := newRedisSet(lab, NameRedis, 1, "--appendonly", "no")
	if err != nil {
		return nil, err
	}
	return r, r.servers.Start()
}

// startRedisDurable starts a primary and a replica, which both fsync every write.
func startRedisDurable(_ context.Context, lab *Lab) (System, error) {
	// Without the last setting, the primary would wait 5 s for more replicas before the first copy.
	r, err := newRedisSet(lab, NameRedisDurable, 2, "--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", "0")
	if err != nil {
		return nil, err
	}
	primary, err := lab.links(r.addrs)
	if err != nil {
		return nil, err
	}
	host, port := splitAddr(primary[0])
	r.servers[1].Args = append(r.servers[1].Args, "--replicaof", host, port)
	r.driver.wait = true
	return r, r.servers.Start()
}

// newRedisSet prepares servers, and a client of the first.
func newRedisSet(lab *Lab, name string, count int, settings ...string) (*redisSet, error) {
	if err := need("redis-server", "redis-server"); err != nil {
		return nil, err
	}
	servers, err := lab.newGroup("redis", count)
	if err != nil {
		return nil, err
	}
	for _, s := range servers {
		host, port := splitAddr(s.Addr)
		s.Args = append([]string{"redis-server", "--bind", host, "--port", port, "--save", ""}, settings...)
	}
	return &redisSet{name: name, servers: servers, driver: newRedsyncDriver(lab), addrs: servers[:1].Addrs()}, nil
}

func (r *redisSet) Traits() Traits {
	return Traits{
		Name: r.name, Version: r.version, Recipe: r.driver.recipe(),
		Servers: len(r.servers), Syncs: r.driver.wait, Replicates: len(r.servers) > 1,
	}
}

func (r *redisSet) Servers() proc.Group { return r.servers }

func (r *redisSet) Leader(ctx context.Context) (proc.Group, error) {
	return r.servers, r.servers.Await(ctx, func(ctx context.Context) error {
		for i, s := range r.servers {
			c := redis.NewClient(&redis.Options{Addr: s.Addr})
			info := c.InfoMap(ctx)
			c.Close()
			if info.Err() != nil {
				return info.Err()
			}
			r.version = info.Item("Server", "redis_version")
			if !r.driver.wait {
				continue
			}
			// A replica starts its file by rewriting it, and fsyncs nothing until then.
			if i == 0 && !strings.Contains(info.Item("Replication", "slave0"), "state=online") ||
				i > 0 && info.Item("Replication", "master_link_status") != "up" || info.Item("Persistence", "aof_rewrite_in_progress") != "0" {
				return errors.New("the replica is not in service")
			}
		}
		return nil
	})
}

// Connect ignores its servers: a Redis client cannot choose among them.
func (r *redisSet) Connect(context.Context, proc.Group) (Client, error) {
	return r.driver.connect(r.addrs...), nil
}
