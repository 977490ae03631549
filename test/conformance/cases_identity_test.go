package conformance

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const clusterHeader = "Picket-Cluster"

// The stray node leads its own cluster, where the lock is free.
func (s *scene) StrayCluster() {
	s.rival(s.a)
	stray := startProxy(s.T, s.stray.URL)
	strayAddress := strings.TrimPrefix(stray.url, "http://")
	followers := s.cluster.Others(s.cluster.Leader())
	s.connect(request{Endpoints: []string{stray.url, followers[0].URL, followers[1].URL}}).try(request{}, s.a).fails("busy")
	s.until("a warning that names the stray node", func() bool { return strings.Contains(s.driver.log(), strayAddress) })

	split := s.connect(request{Endpoints: []string{stray.url, followers[0].URL}, TimeoutMs: 3000})
	split.try(request{}, s.a).fails("unavailable", strayAddress, followers[0].Listen)
	if calls := slices.Concat(stray.calls("open_session"), stray.calls("acquire")); len(calls) > 0 {
		s.Errorf("the stray node was sent %+v", calls)
	}
}

// Two endpoints answer as older nodes do to a wrong key: with a 401 that names
// no cluster. The stray node needs no key, so its id is the only one named.
func (s *scene) StrayBesideDenials() {
	denied := make(chan struct{})
	noteDenial := sync.OnceFunc(func() { close(denied) })
	stray := startProxy(s.T, s.stray.URL)
	stray.inject(func(x *exchange) {
		x.hangUntil(denied) // on a busy machine, the denials must not look like timeouts
		x.pass()
	})
	endpoints := []string{stray.url}
	for range 2 {
		older := startProxy(s.T, s.node.URL)
		older.inject(func(x *exchange) {
			x.refuse(http.StatusUnauthorized, api.CodeUnauthenticated, "the key is unknown")
			noteDenial()
		})
		endpoints = append(endpoints, older.url)
	}
	c := s.connect(request{Endpoints: endpoints})
	for range 2 { // the second try must not adopt what the first one heard
		c.try(request{}, s.a).fails("denied")
	}
}

// For a while the proxy leads to the stray node, and drops the header that
// would make that node refuse.
func (s *scene) ForeignReply() {
	c, p := s.connectByProxy(request{})
	c.lock(request{}, s.b)
	s.rival(s.a)
	stray := startProxy(s.T, s.stray.URL)
	stray.inject(func(x *exchange) {
		x.r.Header.Del(clusterHeader)
		x.pass()
	})
	var attempts atomic.Int32
	p.injectIf(func(x *exchange) bool { return x.has("acquire") && attempts.Add(1) <= 2 }, func(x *exchange) {
		x.node = p.handlerFor(stray.url)
		x.pass()
	})
	c.try(request{TTLMs: longTTL.Milliseconds()}, s.a).fails("busy")

	id := clusterID(s.T, s.node)
	for _, x := range p.exchanges() {
		if len(x.calls) > 0 && x.r.Header.Get(clusterHeader) != id {
			s.Errorf("%s was sent without the cluster's id", x.r.URL.Path)
		}
	}
}

func (s *scene) PinnedCluster() {
	s.rival(s.a)
	id := clusterID(s.T, s.node)
	strays := []string{s.stray.URL, startProxy(s.T, s.stray.URL).url}
	s.connect(request{Endpoints: append(strays, s.node.URL), Cluster: id}).try(request{}, s.a).fails("busy")
	s.connect(request{Endpoints: strays, Cluster: id, TimeoutMs: 1000}).try(request{}, s.a).fails("unavailable")
}

// After the runbook for a lost majority, the same address leads to a new cluster.
func (s *scene) ChangeOfCluster() {
	c, p := s.connectByProxy(request{})
	old := c.lock(request{}, s.a)
	p.leadTo(s.stray.URL)
	s.node = s.stray.Caller
	next := c.lock(request{}, s.b)
	old.wantNotHeld()
	old.wantLost()
	s.wantHolder(s.b, next)
}

// Released nodes name their cluster only in /v1/status, and give no ttl_ms.
func (s *scene) ReleasedNodes() {
	config := steadyCluster()
	config.Binary = testcluster.Released(s)
	s.ownCluster(config)
	s.rival(s.c)
	c := s.connect(request{Endpoints: append([]string{s.stray.URL}, s.cluster.Endpoints()...), TTLMs: shortTTL.Milliseconds()})
	c.try(request{}, s.c).fails("busy")
	inSession, own := s.bothLeases(c)
	wantError(s.T, "extend", c.call(request{Op: "extend", Handle: own.id, TTLMs: longTTL.Milliseconds()}), "invalid")
	s.outlastShortTTL()
	s.wantHolder(s.a, inSession)
	s.wantHolder(s.b, own)
}
