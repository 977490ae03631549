// Package system starts each lock service on loopback, and drives it through
// its usual Go client and lock recipe.
package system

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/picketlock/picket/bench/internal/proc"
	"github.com/picketlock/picket/internal/load"
)

// leaseTTL is the lease, session timeout or expiry of every system's locks.
const leaseTTL = 30 * time.Second

// The systems' names in the results.
const (
	NamePicket         = "Picket"
	NamePicketHTTP     = "Picket (plain HTTP)"
	NamePicketFive     = "Picket (five nodes)"
	NamePicketRedis    = "Picket (Redis front)"
	NamePicketIdle     = "Picket (idle front)"
	NamePicketBaseline = "Picket (baseline)"
	NameEtcd           = "etcd"
	NameZooKeeper      = "ZooKeeper"
	NameRedlock        = "Redlock"
	NameRedis          = "one Redis"
	NameRedisDurable   = "Redis (fsync, WAIT)"
	NameMariaDB        = "MariaDB"
)

// Traits says what a system is, and what a grant from it is worth.
type Traits struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Recipe  string `json:"recipe"`
	Servers int    `json:"servers"`
	// Syncs: a grant is on disk before it is acknowledged.
	Syncs bool `json:"syncs"`
	// Replicates: a grant is on a majority of the servers.
	Replicates bool `json:"replicates"`
	// Fair: waiters queue, and are served in order.
	Fair bool `json:"fair"`
	// Batches: the client packs concurrent calls into one request.
	Batches bool `json:"batches"`
}

// System is a running lock service.
type System interface {
	Traits() Traits
	Servers() proc.Group
	// Leader waits until every server is in service. It returns the leader or,
	// if the system has none, all the servers.
	Leader(ctx context.Context) (proc.Group, error)
	// Connect makes a client that knows only the given servers.
	Connect(ctx context.Context, to proc.Group) (Client, error)
}

// Client makes locks until it is closed.
type Client struct {
	Open  load.Opener
	Close func()
}

// Preparer is a Mutex whose first Lock would do work that later ones do not.
type Preparer interface {
	// Prepare does that work, so that it is not measured.
	Prepare() error
}

// Starter starts a system. Its Leader method tells when it is ready.
type Starter func(context.Context, *Lab) (System, error)

// Starters has every system, under its name on the command line.
func Starters() map[string]Starter {
	return map[string]Starter{
		"picket": startPicket, "picket-http": startPicketHTTP, "picket-five": startPicketFive,
		"picket-redis": startPicketRedis, "picket-idle": startPicketIdle, "redis-durable": startRedisDurable,
		"etcd": startEtcd, "zookeeper": startZooKeeper, "redlock": startRedlock, "redis": startRedis, "mariadb": startMariaDB,
	}
}

// Lab owns the servers that are started in it, and their files.
type Lab struct {
	// Delay is added to each direction of every link between two nodes.
	Delay time.Duration
	// RedisPool is the most connections that a Redis client opens to one server.
	RedisPool int

	picket  string
	dir     string
	ports   proc.Ports
	servers proc.Group
	// These own the shared clusters, without and with the Redis front.
	frontOff, frontOn *Picket
}

// NewLab makes a folder in parent. picket is the path of the picket program.
func NewLab(parent, picket string) (*Lab, error) {
	dir, err := os.MkdirTemp(parent, "picket-bench-")
	return &Lab{RedisPool: DefaultRedisPool(), picket: picket, dir: dir}, err
}

// Close kills the servers and removes their files.
func (l *Lab) Close() error {
	l.servers.Kill()
	return os.RemoveAll(l.dir)
}

// newGroup gives each of count servers an address and a folder, but no Args.
func (l *Lab) newGroup(name string, count int) (proc.Group, error) {
	addrs, err := l.ports.Take(count)
	if err != nil {
		return nil, err
	}
	var group proc.Group
	for i, addr := range addrs {
		dir, err := os.MkdirTemp(l.dir, fmt.Sprintf("%s-%d-", name, i+1))
		if err != nil {
			return nil, err
		}
		group = append(group, &proc.Server{Addr: addr, Dir: dir})
	}
	l.servers = append(l.servers, group...)
	return group, nil
}

// MissingError means that a system's program is not installed.
type MissingError struct{ File, Package string }

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s is missing: install Debian's package %s", e.File, e.Package)
}

// need checks that a program is installed.
func need(program, debianPackage string) error {
	if _, err := exec.LookPath(program); err != nil {
		return &MissingError{program, debianPackage}
	}
	return nil
}

// awaitLeader polls until every server is in service and exactly one leads.
func awaitLeader(ctx context.Context, servers proc.Group, leads func(context.Context, *proc.Server) (bool, error)) (proc.Group, error) {
	var leaders proc.Group
	err := servers.Await(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		leaders = nil
		for _, s := range servers {
			leading, err := leads(ctx, s)
			if err != nil {
				return err
			}
			if leading {
				leaders = append(leaders, s)
			}
		}
		if len(leaders) != 1 {
			return fmt.Errorf("%d servers lead", len(leaders))
		}
		return nil
	})
	return leaders, err
}
