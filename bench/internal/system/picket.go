package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/picketlock/picket/bench/internal/proc"
	"github.com/picketlock/picket/bench/internal/wire"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/load/picketload"
)

// Picket is a cluster of "picket serve" processes with the default settings.
type Picket struct {
	name    string
	servers proc.Group
	version string
	// program is empty for the lab's own.
	program string
	// plain makes Connect send a request per call, without the Go client.
	plain bool
	// redisAddrs has each node's Redis address. If it is nil, the Redis front is off.
	redisAddrs map[*proc.Server]string
	// redsync, if set, makes Connect use the Redis front.
	redsync *redsyncDriver
	// flags are added to each node's, and key is the API key with which Leader asks.
	flags []string
	key   string
}

// startPicket starts three nodes, driven through the Go client.
func startPicket(_ context.Context, lab *Lab) (System, error) {
	p := &Picket{name: NamePicket}
	return p, p.share(lab, &lab.frontOff)
}

// startPicketRedis starts three nodes, driven by redsync through the Redis front.
func startPicketRedis(_ context.Context, lab *Lab) (System, error) {
	p := &Picket{name: NamePicketRedis, redisAddrs: map[*proc.Server]string{}, redsync: new(newRedsyncDriver(lab))}
	return p, p.share(lab, &lab.frontOn)
}

// startPicketIdle is startPicket with a Redis front that listens, and that nobody calls
// during its runs.
func startPicketIdle(_ context.Context, lab *Lab) (System, error) {
	p := &Picket{name: NamePicketIdle, redisAddrs: map[*proc.Server]string{}}
	return p, p.share(lab, &lab.frontOn)
}

// startPicketHTTP starts three nodes, driven by an HTTP/1.1 request per call.
func startPicketHTTP(_ context.Context, lab *Lab) (System, error) {
	p := &Picket{name: NamePicketHTTP, plain: true}
	return p, p.share(lab, &lab.frontOff)
}

// startPicketFive starts five nodes, driven through the Go client.
func startPicketFive(_ context.Context, lab *Lab) (System, error) {
	p := &Picket{name: NamePicketFive}
	return p, p.start(lab, 5)
}

// NewPicket starts three nodes.
func NewPicket(lab *Lab) (*Picket, error) {
	p := &Picket{name: NamePicket}
	return p, p.start(lab, 3)
}

// NewPicketWithKey starts three nodes with more flags, which turn API keys on.
func NewPicketWithKey(lab *Lab, key string, flags ...string) (*Picket, error) {
	p := &Picket{name: NamePicket, flags: flags, key: key}
	return p, p.start(lab, 3)
}

// NewBaseline starts three nodes of another picket program.
func NewBaseline(lab *Lab, program string) (*Picket, error) {
	p := &Picket{name: NamePicketBaseline, program: program}
	return p, p.start(lab, 3)
}

// share uses the nodes of *owner if they are running, and otherwise starts three
// and becomes their owner. Systems that differ only in their client share nodes,
// since each idle cluster takes processor time from the one that is measured.
func (p *Picket) share(lab *Lab, owner **Picket) error {
	if o := *owner; o != nil && o.servers.Check() == nil {
		p.servers, p.redisAddrs = o.servers, o.redisAddrs
		return nil
	}
	*owner = p
	return p.start(lab, 3)
}

func (p *Picket) start(lab *Lab, nodes int) (err error) {
	if p.servers, err = lab.newGroup("picket", nodes); err != nil {
		return err
	}
	links, err := lab.links(p.servers.Addrs())
	if err != nil {
		return err
	}
	var peers []string
	for i, s := range p.servers {
		name := fmt.Sprintf("n%d", i+1)
		peers = append(peers, name+"="+s.Addr)
		s.Args = []string{cmp.Or(p.program, lab.picket), "serve", "--name", name, "--listen", s.Addr, "--data-dir", "data"}
		for j, link := range links {
			if j != i && link != p.servers[j].Addr {
				s.Args = append(s.Args, "--dial", fmt.Sprintf("n%d=%s", j+1, link))
			}
		}
		if p.redisAddrs != nil {
			addrs, err := lab.ports.Take(1)
			if err != nil {
				return err
			}
			p.redisAddrs[s] = addrs[0]
			s.Args = append(s.Args, "--redis-listen", addrs[0])
		}
	}
	for _, s := range p.servers {
		s.Args = append(append(s.Args, p.flags...), "--peers", strings.Join(peers, ","))
	}
	return p.servers.Start()
}

// Traits implements System.
func (p *Picket) Traits() Traits {
	traits := Traits{Name: p.name, Version: p.version, Servers: len(p.servers), Syncs: true, Replicates: true}
	switch {
	case p.redsync != nil:
		traits.Recipe = p.redsync.recipe()
	case p.plain:
		traits.Recipe, traits.Fair = "a request per call, with net/http", true
	default:
		traits.Recipe, traits.Fair, traits.Batches = "`client.Lock`", true, true
	}
	return traits
}

// Servers implements System.
func (p *Picket) Servers() proc.Group { return p.servers }

// Leader implements System.
func (p *Picket) Leader(ctx context.Context) (proc.Group, error) {
	return awaitLeader(ctx, p.servers, func(ctx context.Context, s *proc.Server) (bool, error) {
		node := wire.Dial(s.Addr)
		node.Key = p.key
		defer node.Close()
		status, err := node.Status(ctx)
		if err != nil {
			return false, err
		}
		if !status.Ready {
			return false, errors.New(status.Name + " is not ready")
		}
		p.version = status.Version
		return status.State == "leader", nil
	})
}

// Connect implements System. Only the Go client uses more than the first server.
func (p *Picket) Connect(_ context.Context, to proc.Group) (Client, error) {
	if p.redsync != nil {
		return p.redsync.connect(p.redisAddrs[to[0]]), nil
	}
	if p.plain {
		plain := wire.DialPlain(to[0].Addr, leaseTTL)
		return Client{plain.Open, plain.Close}, nil
	}
	c, err := client.New(client.Config{Endpoints: to.Addrs(), TTL: leaseTTL})
	if err != nil {
		return Client{}, err
	}
	return Client{picketload.Opener(c), func() { c.Close() }}, nil
}

// Commits is how many log entries the first node has applied.
func (p *Picket) Commits(ctx context.Context) (uint64, error) {
	node := wire.Dial(p.servers[0].Addr)
	defer node.Close()
	status, err := node.Status(ctx)
	return status.AppliedIndex, err
}
