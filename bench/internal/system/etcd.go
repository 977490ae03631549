package system

import (
	"context"
	"errors"
	"net/url"
	"os"
	"strings"

	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/client/pkg/v3/types"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/picketlock/picket/bench/internal/proc"
	"github.com/picketlock/picket/internal/load"
)

type etcd struct{ servers proc.Group }

// startEtcd starts three nodes with etcd's default settings. Each is this
// program run again, which must call ServeChild first.
func startEtcd(_ context.Context, lab *Lab) (System, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	servers, err := lab.newGroup("etcd", 3)
	if err != nil {
		return nil, err
	}
	peerAddrs, err := lab.ports.Take(len(servers))
	if err != nil {
		return nil, err
	}
	links, err := lab.links(peerAddrs)
	if err != nil {
		return nil, err
	}
	var peers []string
	for i, addr := range peerAddrs {
		peers = append(peers, addr+"=http://"+links[i])
	}
	for i, s := range servers {
		s.Args = []string{self, etcdNodeArg, s.Addr, peerAddrs[i], strings.Join(peers, ",")}
	}
	return etcd{servers}, servers.Start()
}

// serveEtcd runs a node that is named after peerAddr, and that the others reach at its URL in peers.
func serveEtcd(clientAddr, peerAddr, peers string) error {
	urls, err := types.NewURLsMap(peers)
	if err != nil {
		return err
	}
	cfg := embed.NewConfig()
	cfg.Name, cfg.Dir, cfg.InitialCluster, cfg.LogLevel = peerAddr, "data", peers, "error"
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: clientAddr}}
	cfg.ListenPeerUrls = []url.URL{{Scheme: "http", Host: peerAddr}}
	cfg.AdvertiseClientUrls, cfg.AdvertisePeerUrls = cfg.ListenClientUrls, urls[peerAddr]
	node, err := embed.StartEtcd(cfg)
	if err != nil {
		return err
	}
	return <-node.Err()
}

func (e etcd) Traits() Traits {
	return Traits{
		Name: NameEtcd, Version: version.Version, Recipe: "`concurrency.Mutex`",
		Servers: len(e.servers), Syncs: true, Replicates: true, Fair: true,
	}
}

func (e etcd) Servers() proc.Group { return e.servers }

func dialEtcd(addrs ...string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: addrs, Logger: zap.NewNop()})
}

func (e etcd) Leader(ctx context.Context) (proc.Group, error) {
	return awaitLeader(ctx, e.servers, func(ctx context.Context, s *proc.Server) (bool, error) {
		c, err := dialEtcd(s.Addr)
		if err != nil {
			return false, err
		}
		defer c.Close()
		status, err := c.Status(ctx, s.Addr)
		if err != nil {
			return false, err
		}
		if status.Leader == 0 {
			return false, errors.New("a node knows no leader")
		}
		return status.Leader == status.Header.MemberId, nil
	})
}

// Connect shares sessions as far as the recipe allows: two handles on one lock
// exclude each other only if their sessions differ.
func (etcd) Connect(_ context.Context, to proc.Group) (Client, error) {
	c, err := dialEtcd(to.Addrs()...)
	if err != nil {
		return Client{}, err
	}
	var sessions []*concurrency.Session
	handles := map[string]int{}
	open := func(ctx context.Context, name string) (load.Mutex, error) {
		nth := handles[name]
		if nth == len(sessions) {
			lease, err := c.Grant(ctx, int64(leaseTTL.Seconds()))
			if err != nil {
				return nil, err
			}
			session, err := concurrency.NewSession(c, concurrency.WithLease(lease.ID))
			if err != nil {
				return nil, err
			}
			sessions = append(sessions, session)
		}
		handles[name]++
		return etcdMutex{concurrency.NewMutex(sessions[nth], name)}, nil
	}
	return Client{open, func() {
		for _, session := range sessions {
			session.Close()
		}
		c.Close()
	}}, nil
}

type etcdMutex struct{ *concurrency.Mutex }

func (m etcdMutex) Lock(ctx context.Context) (uint64, error) {
	if err := m.Mutex.Lock(ctx); err != nil {
		return 0, err
	}
	return uint64(m.Header().Revision), nil
}
