package system

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/picketlock/picket/bench/internal/proc"
	"github.com/picketlock/picket/internal/load"
)

const (
	zooKeeperJar      = "/usr/share/java/zookeeper.jar"
	zooKeeperLogJar   = "/usr/share/java/slf4j-simple.jar"
	zooKeeperSessions = 8
)

// zooKeeperConfig has the timing of Debian's zoo.cfg.
const zooKeeperConfig = `tickTime=2000
initLimit=10
syncLimit=5
dataDir=%s
admin.enableServer=false
clientPortAddress=%s
clientPort=%s
%s`

var zooKeeperState = regexp.MustCompile(`(?s)version: ([\d.]+).*Mode: (leader|follower)`)

type zooKeeper struct {
	servers proc.Group
	version string
}

// startZooKeeper starts three nodes of Debian's ZooKeeper.
func startZooKeeper(_ context.Context, lab *Lab) (System, error) {
	if _, err := os.Stat(zooKeeperJar); err != nil {
		return nil, &MissingError{zooKeeperJar, "zookeeper"}
	}
	servers, err := lab.newGroup("zookeeper", 3)
	if err != nil {
		return nil, err
	}
	addrs, err := lab.ports.Take(2 * len(servers))
	if err != nil {
		return nil, err
	}
	quorumAddrs, electionAddrs := addrs[:len(servers)], addrs[len(servers):]
	links, err := lab.links(quorumAddrs) // elections are not delayed, and none is measured
	if err != nil {
		return nil, err
	}
	for i, s := range servers {
		var members string
		for j, addr := range links {
			if j == i {
				addr = quorumAddrs[j] // a node listens on its own address in the list
			}
			_, electionPort := splitAddr(electionAddrs[j])
			members += fmt.Sprintf("server.%d=%s:%s\n", j+1, addr, electionPort)
		}
		host, port := splitAddr(s.Addr)
		files := map[string]string{"myid": strconv.Itoa(i + 1), "zoo.cfg": fmt.Sprintf(zooKeeperConfig, s.Dir, host, port, members)}
		for name, text := range files {
			if err := os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o600); err != nil {
				return nil, err
			}
		}
		s.Args = []string{
			"java", "-cp", zooKeeperJar + ":" + zooKeeperLogJar, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
			"org.apache.zookeeper.server.quorum.QuorumPeerMain", "./zoo.cfg",
		}
	}
	return &zooKeeper{servers: servers}, servers.Start()
}

// splitAddr splits an address from proc.Ports, which is always well formed.
func splitAddr(addr string) (host, port string) {
	host, port, _ = net.SplitHostPort(addr)
	return host, port
}

func (z *zooKeeper) Traits() Traits {
	return Traits{
		Name: NameZooKeeper, Version: z.version, Recipe: "go-zookeeper's `Lock`",
		Servers: len(z.servers), Syncs: true, Replicates: true, Fair: true,
	}
}

func (z *zooKeeper) Servers() proc.Group { return z.servers }

func (z *zooKeeper) Leader(ctx context.Context) (proc.Group, error) {
	return awaitLeader(ctx, z.servers, func(ctx context.Context, s *proc.Server) (bool, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
		if err != nil {
			return false, err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		if _, err := io.WriteString(conn, "srvr"); err != nil {
			return false, err
		}
		reply, err := io.ReadAll(conn)
		state := zooKeeperState.FindSubmatch(reply)
		if state == nil {
			return false, fmt.Errorf("srvr answered %q (%w)", reply, err)
		}
		z.version = string(state[1])
		return string(state[2]) == "leader", nil
	})
}

// Connect spreads the handles over several sessions. ZooKeeper serves each
// session's calls in order, so one alone would about halve its rate.
func (*zooKeeper) Connect(_ context.Context, to proc.Group) (Client, error) {
	var conns []*zk.Conn
	closeAll := func() {
		var closing sync.WaitGroup
		for _, conn := range conns {
			closing.Go(conn.Close)
		}
		closing.Wait()
	}
	for range zooKeeperSessions {
		conn, _, err := zk.Connect(to.Addrs(), leaseTTL,
			zk.WithLogger(log.New(io.Discard, "", 0)), zk.WithHostProvider(eagerHosts{zk.NewDNSHostProvider()}))
		if err != nil {
			closeAll()
			return Client{}, err
		}
		conns = append(conns, conn)
	}
	opened := 0
	open := func(_ context.Context, name string) (load.Mutex, error) {
		opened++
		conn := conns[opened%len(conns)]
		return zooKeeperMutex{conn, "/" + name, zk.NewLock(conn, "/"+name, zk.WorldACL(zk.PermAll))}, nil
	}
	return Client{open, closeAll}, nil
}

// eagerHosts shortens the client's pause of a second between rounds of
// dialling, which would count against ZooKeeper's failover.
type eagerHosts struct{ zk.HostProvider }

func (h eagerHosts) Next() (server string, pause bool) {
	if server, pause = h.HostProvider.Next(); pause {
		time.Sleep(10 * time.Millisecond)
	}
	return server, false
}

type zooKeeperMutex struct {
	conn *zk.Conn
	path string
	lock *zk.Lock
}

// Prepare creates the lock's parent node.
func (m zooKeeperMutex) Prepare() error {
	if _, err := m.conn.Create(m.path, nil, zk.FlagPersistent, zk.WorldACL(zk.PermAll)); !errors.Is(err, zk.ErrNodeExists) {
		return err
	}
	return nil
}

// The library's calls take no context, and end only with their connection.

func (m zooKeeperMutex) Lock(ctx context.Context) (uint64, error) {
	defer context.AfterFunc(ctx, m.conn.Close)()
	return 0, m.lock.Lock()
}

func (m zooKeeperMutex) Unlock(ctx context.Context) error {
	defer context.AfterFunc(ctx, m.conn.Close)()
	return m.lock.Unlock()
}
