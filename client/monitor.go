package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/picketlock/picket/internal/clock"
)

const (
	// A node that owes an answer is probed after this much silence. One that
	// has had only waiting calls for a while is probed less often.
	probeAfter        = 100 * time.Millisecond
	probeWaitingAfter = 300 * time.Millisecond
	waitingAfter      = time.Second

	// The steps of a health check, counted from its first probe.
	checkStep     = 50 * time.Millisecond  // ask the other nodes too
	suspectAfter  = 300 * time.Millisecond // take any node that has another leader
	distrustAfter = time.Second            // take any node that has a leader
	reprobeAfter  = 500 * time.Millisecond // probe the endpoint on a fresh connection too, and again as often
	checkDuration = 3 * time.Second        // dial again

	// A client on a follower looks for the leader this often.
	seekLeaderEvery = 10 * time.Second
)

// monitor moves the client off a node that is silent or has no leader, and
// from a follower to the leader. A frozen node closes no connection, and a
// waiting call expects no answer, so only a probe can detect it.
func (r *router) monitor() {
	var sought identity // what the node said when the leader was last sought
	var soughtAt instant
	tick := time.NewTimer(0)
	defer tick.Stop()
	for r.ctx.Err() == nil {
		if r.open.Load() == 0 {
			select {
			case <-r.wake:
			case <-r.ctx.Done():
			}
		}
		tick.Reset(probeAfter)
		select {
		case <-tick.C:
		case <-r.ctx.Done():
			return
		}
		if !r.identified.Load() {
			continue
		}
		l := r.current.Load()
		id := *l.identity.Load()
		seek := r.mayPreferLeader(l.endpoint) && id.leader != "" && !id.leads() && (id != sought || r.now()-soughtAt > seekLeaderEvery)
		if seek {
			sought, soughtAt = id, r.now()
		}
		if seek || r.overdue(l) {
			r.healthCheck(l, seek)
		}
	}
}

// mayPreferLeader reports whether to look for the leader from an endpoint. A
// client with one endpoint keeps to it while it works, and a balancer has no
// lasting role.
func (r *router) mayPreferLeader(from *endpoint) bool {
	return (len(r.configured) > 1 || from.member != "") && !from.severalNodes.Load()
}

func (r *router) overdue(l *link) bool {
	limit := probeAfter
	if r.nonWaiting.Load() == 0 && r.now()-instant(r.lastWait.Load()) > waitingAfter {
		limit = probeWaitingAfter
	}
	return r.open.Load() > 0 && r.now()-instant(l.lastAnswer.Load()) >= limit
}

// probeResult is a node's answer to a probe.
type probeResult struct {
	link *link
	identity
	ready bool
}

// healthCheck is one look at the node in use and, if need be, at the others.
type healthCheck struct {
	*router
	currentNode *link
	began       instant
	lastProbed  instant // when currentNode last answered a probe, or was sent a further one
	probing     context.Context
	probes      sync.WaitGroup
	results     chan probeResult
	others      []*link
	own         *probeResult // currentNode's last answer
	fallback    *probeResult // the last answer of another node that is ready
}

// healthCheck returns once currentNode has proved healthy, or the router has
// failed over. With seek, it also moves from a healthy follower to the leader.
func (r *router) healthCheck(currentNode *link, seek bool) {
	ctx, cancel := context.WithCancel(currentNode.ctx)
	s := &healthCheck{router: r, currentNode: currentNode, began: r.now(), lastProbed: r.now(), probing: ctx, results: make(chan probeResult)}
	defer s.finish(cancel)
	s.probes.Go(func() { s.probe(currentNode) })
	step := time.NewTicker(checkStep)
	defer step.Stop()
	for {
		select {
		case seen := <-s.results:
			if s.handleResult(seen, seek) {
				return
			}
		case <-step.C:
			if s.escalate(seek) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

func (s *healthCheck) finish(stopProbes context.CancelFunc) {
	stopProbes()
	s.probes.Wait()
	for _, l := range s.others {
		if l != s.current.Load() {
			l.close(errMoved)
		}
	}
}

// handleResult takes in a probeResult, and reports whether the health check is over.
func (s *healthCheck) handleResult(seen probeResult, seek bool) bool {
	switch {
	case seen.link == s.currentNode:
		s.own, s.lastProbed = &seen, s.now()
		if seen.ready || seen.leads() {
			s.answered(s.currentNode)
			return seen.leads() || !seek
		}
		s.noteOutage(fmt.Errorf("%s has no leader", s.currentNode.endpoint.url))
	case seen.leads() && seen.node != s.currentNode.identity.Load().node:
		s.moveTo(seen.link)
		return true
	case seen.ready:
		s.fallback = &seen
	}
	return false
}

// escalate acts on the passing of time, and reports whether the health check is over.
func (s *healthCheck) escalate(seek bool) bool {
	s.probeOthers()
	elapsed := s.now() - s.began
	if instant(s.currentNode.lastAnswer.Load()) > s.began && (s.own == nil || s.own.ready) {
		return !seek || elapsed > distrustAfter
	}
	if elapsed < suspectAfter {
		return false
	}
	// A leader that the others still follow is more likely slow than cut off
	// from this client alone. It gets longer, if the lease can spare it.
	if f := s.fallback; f != nil && (f.leader != s.currentNode.identity.Load().node || elapsed > min(distrustAfter, s.cfg.TTL/4)) {
		s.moveTo(f.link)
		return true
	}
	s.reprobe()
	if s.own == nil && s.fallback == nil {
		s.noteOutage(s.currentNode.silence())
	}
	// Sending everything again would only add load to a node that is slow but alive.
	if elapsed > checkDuration && s.own == nil && instant(s.currentNode.lastRead.Load()) < s.began {
		s.failOver(s.currentNode, s.currentNode.silence())
	}
	return elapsed > checkDuration
}

func (s *healthCheck) moveTo(l *link) {
	if s.replace(s.currentNode, l, errMoved) {
		s.answered(l)
	}
}

// reprobe sends a further probe if the last is stuck: the endpoint may stand for
// several nodes, of which only one is frozen.
func (s *healthCheck) reprobe() {
	l := s.currentNode
	if s.now()-s.lastProbed < reprobeAfter {
		return
	}
	if conn := l.connection(leaseTrack); l.endpoint.balanced() || instant(conn.lastRead.Load()) <= s.lastProbed {
		conn.redial()
	}
	s.lastProbed = s.now()
	s.probes.Go(func() { s.probe(l) })
}

func (s *healthCheck) probeOthers() {
	if s.others != nil {
		return
	}
	for _, ep := range *s.endpoints.Load() {
		if ep != s.currentNode.endpoint {
			l := s.newLink(ep)
			s.others = append(s.others, l)
			s.probes.Go(func() { s.probe(l) })
		}
	}
}

// probe asks a node who leads, again and again, until the health check ends.
func (s *healthCheck) probe(l *link) {
	for pause := checkStep / 2; ; pause += pause / 8 {
		if ready, answered := s.ask(l); answered {
			select {
			case s.results <- probeResult{l, *l.identity.Load(), ready}:
			case <-s.probing.Done():
			}
		}
		if !clock.Sleep(s.probing, pause) {
			return
		}
	}
}

// ask sends one probe. Another endpoint must show that it is of the client's
// cluster, which older nodes do only in their status.
func (s *healthCheck) ask(l *link) (ready, answered bool) {
	if l == s.currentNode {
		err := l.ping(s.probing, readyRequest)
		return err == nil, err == nil || detailOf(err).Code != ""
	}
	report := l.status(s.probing)
	s.noteReport(report)
	return report.status.Ready, report.err == nil && report.cluster == s.clusterID()
}
