package conformance

import (
	"strings"
	"time"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// survive checks that two holders keep their locks, and a waiter its place,
// through a fault of the leader.
func (s *scene) survive(fault func(leader *testcluster.Node)) {
	s.ownCluster(testcluster.Config{})
	leader := s.cluster.Leader()
	s.node = s.cluster.Others(leader)[0].Caller
	endpoints := []string{leader.URL}
	for _, n := range s.cluster.Others(leader) {
		endpoints = append(endpoints, n.URL)
	}
	c := s.connect(request{Endpoints: endpoints, TTLMs: shortTTL.Milliseconds()})
	rival := s.rival(s.c)
	inSession, own := s.bothLeases(c)
	first := c.begin(withShortTTL(), s.c)
	s.await(s.c, 1, 1)
	second := c.begin(request{}, s.c)
	s.await(s.c, 1, 2)

	fault(leader)
	c.try(request{}, s.a).fails("busy")
	s.outlastShortTTL()
	s.wantHolder(s.a, inSession)
	s.wantHolder(s.b, own)
	s.release(rival)
	first.granted().unlock()
	second.granted()
}

func (s *scene) KilledLeader() { s.survive(func(n *testcluster.Node) { n.Kill() }) }
func (s *scene) FrozenNode()   { s.survive(func(n *testcluster.Node) { n.Pause() }) }

func (s *scene) LearnedMembers() {
	s.ownCluster(testcluster.Config{})
	only := s.cluster.Nodes[2]
	h := s.connect(request{Endpoints: []string{only.URL}, TTLMs: shortTTL.Milliseconds()}).lock(request{}, s.a)
	s.pass(2 * time.Second)
	only.Kill()
	s.outlastShortTTL()
	s.wantHolder(s.a, h)
}

// The one live endpoint is written as it would come from a file saved on Windows.
func (s *scene) DeadEndpoints() {
	frozen := startProxy(s.T, s.node.URL)
	frozen.inject((*exchange).hang)
	live := "\uFEFF " + strings.TrimPrefix(s.node.URL, "http://") + "\r\n"
	c := s.connect(request{Endpoints: []string{frozen.url, testcluster.Address(s), live}})
	s.wantHolder(s.a, c.try(request{}, s.a).granted())
}
