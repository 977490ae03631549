package service

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/picketlock/picket/internal/redislog"
)

// askInterval is how often a node with a Redis front asks each member for its address.
const askInterval = time.Second

// RedisMember is a member that has a Redis front.
type RedisMember struct {
	Name, Address string
	// Reachable says that it answered when this node last asked.
	Reachable bool
}

// Topology is where Redis clients can reach the cluster, as far as this node knows.
// It must not be changed.
type Topology struct {
	// Master is the leader or, during an election, the last one. If the leader has
	// no Redis front, it is the first reachable member that has. Any member takes any
	// command, so a stale Master costs only time. It is zero before the first leader.
	Master RedisMember
	// Members includes this node, and is sorted by name.
	Members []RedisMember
	// NoQuorum says that this node has known no leader for as long as it holds a command.
	NoQuorum bool
	// Changed closes when there is a newer Topology.
	Changed <-chan struct{}
}

// Topology returns the latest Topology. Observe keeps it current.
func (s *Service) Topology() *Topology { return s.redis.topology.Load() }

// topologyTracker is the state of one goroutine, trackTopology's.
type topologyTracker struct {
	service *Service
	heard   map[string]RedisMember // by name; Address is empty for a member with no front
	asking  map[string]bool
	answers chan RedisMember
}

func (s *Service) trackTopology(ctx context.Context) {
	t := &topologyTracker{service: s, asking: map[string]bool{}, answers: make(chan RedisMember)}
	t.heard = map[string]RedisMember{s.node.Name(): {s.node.Name(), s.redis.address, true}}
	var askers sync.WaitGroup
	defer askers.Wait()
	ticker := time.NewTicker(askInterval)
	defer ticker.Stop()
	leaderless := time.NewTimer(noLeaderTimeout)
	defer leaderless.Stop()
	for hadLeader, noQuorum, ask := false, false, true; ; {
		leader, members := s.node.Leader(), s.redis.node.Members()
		if leader.Name != "" {
			leaderless.Stop()
			noQuorum = false
		} else if hadLeader {
			leaderless.Reset(noLeaderTimeout)
		}
		hadLeader = leader.Name != ""
		t.publish(leader.Name, members, noQuorum)
		if ask {
			t.askAll(ctx, members, &askers)
		}
		ask = false
		select {
		case m := <-t.answers:
			t.note(m)
		case <-leaderless.C:
			noQuorum = true
		case <-leader.Current.Done():
			ask = true
		case <-ticker.C:
			ask = true
		case <-ctx.Done():
			return
		}
	}
}

// askAll asks each member apart, so that one which hangs delays no other.
func (t *topologyTracker) askAll(ctx context.Context, members []redislog.Member, askers *sync.WaitGroup) {
	for _, m := range members {
		if m.Name == t.service.node.Name() || t.asking[m.Name] {
			continue
		}
		t.asking[m.Name] = true
		askers.Go(func() {
			address, err := t.service.redis.node.Ask(ctx, m)
			select {
			case t.answers <- RedisMember{m.Name, address, err == nil}:
			case <-ctx.Done():
			}
		})
	}
}

func (t *topologyTracker) note(m RedisMember) {
	delete(t.asking, m.Name)
	if !m.Reachable {
		m.Address = t.heard[m.Name].Address
	}
	t.heard[m.Name] = m
}

func (t *topologyTracker) publish(leader string, members []redislog.Member, noQuorum bool) {
	r := &t.service.redis
	old, next := r.topology.Load(), &Topology{NoQuorum: noQuorum}
	for _, m := range members {
		if known := t.heard[m.Name]; known.Address != "" {
			next.Members = append(next.Members, known)
		}
	}
	switch known := t.heard[leader]; {
	case known.Address != "":
		next.Master = known
	case known.Name != "": // the leader has been asked, and has given no address
		if i := slices.IndexFunc(next.Members, func(m RedisMember) bool { return m.Reachable }); i >= 0 {
			next.Master = next.Members[i]
		}
	default:
		next.Master = t.heard[old.Master.Name]
	}
	if next.Master != old.Master || next.NoQuorum != old.NoQuorum || !slices.Equal(next.Members, old.Members) {
		r.setTopology(next)
	}
}

func (r *redisState) setTopology(next *Topology) {
	replaced, changed := r.topologyChanged, make(chan struct{})
	next.Changed, r.topologyChanged = changed, changed
	r.topology.Store(next)
	if replaced != nil {
		close(replaced)
	}
}
