package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/picketlock/picket/api"
)

const (
	// adoptAfter is how long silent endpoints delay the adoption of an id that
	// no endpoint disputes. voteTimeout is how long they get if there is no such id.
	adoptAfter  = time.Second
	voteTimeout = 4 * time.Second
	// warningGrace is how long after the start of the vote Close waits for the
	// endpoints that have yet to answer, so that a short program warns of a stray.
	warningGrace = 300 * time.Millisecond
)

// vote is one try at finding out which cluster the configured endpoints mean.
// No call is sent before a vote has succeeded.
type vote struct {
	began   instant
	decided chan struct{} // closed once an id is adopted, or err is set
	counted chan struct{} // closed once every endpoint has answered or timed out
	err     error
	// permanent says that err comes from the configuration, so no retry will fix it.
	permanent bool
	// forming says that nodes answered, but have no cluster yet.
	forming bool
}

// clusterID returns the id that requests name: the pinned or adopted one, or "".
func (r *router) clusterID() string { return *r.cluster.Load() }

// awaitCluster returns nil once the client knows its cluster.
func (op *operation) awaitCluster() error {
	for !op.router.identified.Load() {
		if err := op.stopReason(); err != nil {
			return err
		}
		op.sent = op.router.now()
		v := op.router.joinVote()
		if err := op.await(v.decided, never); err != nil {
			return err
		}
		switch refusal := detailOf(v.err); {
		case v.err == nil || v.forming && op.needsNoCluster:
			return nil
		case v.permanent && refusal.Code != "":
			return refused(refusal)
		case v.permanent:
			op.last, op.permanent = v.err, true
			return op.unavailable(nil)
		}
		if err := op.pause(maxBackoff); err != nil {
			return err
		}
	}
	return nil
}

// joinVote returns the vote that is running or has succeeded, or starts one.
func (r *router) joinVote() *vote {
	for {
		last := r.vote.Load()
		if last != nil && (!isClosed(last.decided) || last.err == nil) {
			return last
		}
		v := &vote{began: r.now(), decided: make(chan struct{}), counted: make(chan struct{})}
		if r.vote.CompareAndSwap(last, v) {
			r.spawn(func() { r.runVote(v) })
			return v
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// runVote adopts an id as soon as that is safe. It then hears the remaining
// endpoints out, to warn of strays, and goes on to follow the cluster.
func (r *router) runVote(v *vote) {
	ctx, cancel := context.WithTimeout(r.ctx, voteTimeout)
	defer cancel()
	incoming, suspectTimer, adoptTimer := r.pollAll(ctx, r.configured), time.After(suspectAfter), time.After(adoptAfter)
	var reports tally
	for noted := 0; len(reports) < len(r.configured); {
		select {
		case report := <-incoming:
			reports = append(reports, report)
		case <-suspectTimer:
			if len(reports.clusters()) == 0 {
				r.noteOutage(r.current.Load().silence())
			}
		case <-adoptTimer:
			adoptTimer = nil
		}
		if !r.identified.Load() {
			if id := r.choose(reports, adoptTimer == nil || len(reports) == len(r.configured)); id != "" {
				r.adopt(id, reports)
				close(v.decided)
			}
		}
		for ; r.identified.Load() && noted < len(reports); noted++ {
			r.noteReport(reports[noted])
		}
	}
	r.closeUnused(reports)
	close(v.counted)
	if isClosed(v.decided) {
		r.followCluster(reports)
		return
	}
	r.explainVote(v, reports)
	close(v.decided)
}

// tally is the reports of the configured endpoints, at most one from each.
type tally []statusReport

// clusters returns the ids that were named, each once.
func (t tally) clusters() (ids []string) {
	for _, report := range t {
		if report.cluster != "" && !slices.Contains(ids, report.cluster) {
			ids = append(ids, report.cluster)
		}
	}
	return ids
}

func (t tally) count(match func(statusReport) bool) (n int) {
	for _, report := range t {
		if match(report) {
			n++
		}
	}
	return n
}

// majority returns the id that more than half of the configured endpoints
// named, or "".
func (r *router) majority(t tally) string {
	for _, id := range t.clusters() {
		if 2*t.count(func(report statusReport) bool { return report.cluster == id }) > len(r.configured) {
			return id
		}
	}
	return ""
}

// choose returns the id to adopt, or "". final says that silent endpoints have
// had their time.
//
// Invariant: a stray endpoint is never believed over another that answers. Two
// clients that believed different clusters would both be granted one lock.
func (r *router) choose(t tally, final bool) string {
	switch named := t.clusters(); {
	case r.cfg.Cluster != "" && slices.Contains(named, r.cfg.Cluster):
		return r.cfg.Cluster
	case r.cfg.Cluster != "":
		return ""
	case final && len(named) == 1 && t.count(deniedWithoutID) == 0:
		return named[0]
	}
	return r.majority(t)
}

// deniedWithoutID matches an older node that refused the key. It may be of any
// cluster, so it disputes the others' id: the stray may be the node with no keys.
func deniedWithoutID(report statusReport) bool {
	return report.cluster == "" && denied(detailOf(report.err))
}

func (r *router) adopt(id string, t tally) {
	r.cluster.Store(&id)
	r.moveToBest(t)
	r.identified.Store(true)
}

// moveToBest takes over the link to the leader, or else to a ready node, or
// else to any node of the client's cluster.
func (r *router) moveToBest(t tally) {
	var best *link
	bestRank := 0
	for _, report := range t {
		if report.cluster != r.clusterID() {
			continue
		}
		noteIfDirect(report)
		rank := 1
		if report.status.Ready && report.status.Leader == report.status.Name {
			rank = 3
		} else if report.status.Ready {
			rank = 2
		}
		if rank > bestRank {
			best, bestRank = report.link, rank
		}
	}
	r.current.Swap(best).close(errMoved)
	if bestRank > 1 {
		r.answered(best)
	}
}

func (r *router) closeUnused(t tally) {
	for _, report := range t {
		if report.link != r.current.Load() {
			report.link.close(errMoved)
		}
	}
}

// noteReport counts a reply from another cluster towards a change, warns of it,
// and has the configured endpoints polled. Every such reply must come here: a
// failover avoids these endpoints, so calls alone might never meet them.
func (r *router) noteReport(report statusReport) {
	ep, own := report.link.endpoint, r.clusterID()
	if report.cluster == own || report.cluster == "" {
		return
	}
	if isNew := ep.noteForeignReply(report.cluster, r.now()); ep.member == "" {
		signal(r.foreignReply)
		if isNew {
			r.warn(fmt.Errorf("%w; no call is applied there", &foreignError{ep.url, report.cluster, own}))
		}
	}
}

// explainVote says why a vote adopted nothing.
func (r *router) explainVote(v *vote, t tally) {
	slices.SortFunc(t, func(a, b statusReport) int { return strings.Compare(a.link.endpoint.url, b.link.endpoint.url) })
	var claims []string
	var failures []error
	var denial *api.Error
	for _, report := range t {
		switch url, refusal := report.link.endpoint.url, detailOf(report.err); {
		case report.cluster != "":
			claims = append(claims, url+" belongs to "+report.cluster)
		case report.err == nil:
			v.forming, failures = true, append(failures, fmt.Errorf("%s has no cluster yet", url))
		case denied(refusal):
			denial = refusal
		case refusal.Code != "":
			failures = append(failures, fmt.Errorf("%s: %s", url, refusal.Message))
		default:
			failures = append(failures, report.err)
		}
	}
	misconfigured := func(report statusReport) bool {
		return report.cluster != "" || untrusted(report.err) || errors.Is(report.err, errWrongPath)
	}
	switch v.permanent = t.count(misconfigured) == len(t); {
	case r.cfg.Cluster == "" && len(t.clusters()) > 1:
		v.err = fmt.Errorf("the endpoints name different clusters, and none has a majority: %s; correct the endpoints, or pin the cluster's id", strings.Join(claims, ", "))
		v.permanent, v.forming = true, false
	case denial != nil:
		v.err, v.permanent = denial, true
	case len(claims) > 0:
		v.err = joinErrors(append(failures, fmt.Errorf("cluster %s is pinned, but %s", r.cfg.Cluster, strings.Join(claims, ", "))))
	default:
		v.err = joinErrors(failures)
	}
	if !v.permanent {
		r.noteOutage(v.err)
	}
}

// awaitWarnings gives the endpoints that have not answered the vote a moment more.
func (r *router) awaitWarnings() {
	if v := r.vote.Load(); v != nil && r.identified.Load() {
		select {
		case <-v.counted:
		case <-time.After(v.began + warningGrace - r.now()):
		}
	}
}
