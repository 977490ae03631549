package client

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// An endpoint votes for another cluster once it has named it in steadyReplies
	// replies in a row, over steadyFor. One that has gone back and forth is a
	// balancer with a stray node behind it, and needs steadyAfterMixed.
	steadyReplies    = 10
	steadyFor        = 2 * time.Second
	steadyAfterMixed = time.Minute

	// avoidForeignFor is how long a failover skips an endpoint that named
	// another cluster.
	avoidForeignFor = 10 * time.Second
)

// endpoint is an address that leads to one or several nodes, and what the
// client has found out about it. It outlives the links to it.
type endpoint struct {
	url string // SCHEME://HOST:PORT, and any path prefix
	// member is the node's name if the cluster gave this address, and is empty
	// if the user did.
	member string

	direct       atomic.Bool   // it is a member's own address
	severalNodes atomic.Bool   // replies have come from more than one node
	proxied      atomic.Bool   // a proxy has answered in place of a node
	http1        atomic.Bool   // it does not speak HTTP/2
	spokeHTTP2   atomic.Bool   // it has, at some time
	firstAddress atomic.Uint32 // which of its host's addresses a new link dials first

	streaming streamingState

	mu       sync.Mutex
	lastNode string
	foreign  foreignReplies
}

// foreignReplies counts an endpoint's replies in a row that named one cluster
// other than the client's.
type foreignReplies struct {
	cluster     string
	count       int
	first, last instant
	mixed       bool // the client's own cluster has interrupted an earlier run
}

// balanced reports whether two requests to the endpoint may fare differently,
// so that one's failure or success says little about the other.
func (ep *endpoint) balanced() bool {
	return ep.severalNodes.Load() || ep.proxied.Load() || ep.http1.Load()
}

// noteOwnReply records a reply from a node of the client's cluster, to a request
// that was sent at the given instant.
func (ep *endpoint) noteOwnReply(node string, sent instant) {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	if f := &ep.foreign; f.count > 0 {
		// The reply to an earlier request is no sign of going back and forth: a
		// cluster that is being replaced still answers what it has in hand.
		f.count, f.mixed = 0, f.mixed || sent > f.first
		ep.severalNodes.Store(true)
	}
	if ep.lastNode != "" && ep.lastNode != node {
		ep.severalNodes.Store(true)
	}
	ep.lastNode = node
}

// noteForeignReply records a reply from another cluster, and reports whether
// that cluster is new at this endpoint.
func (ep *endpoint) noteForeignReply(cluster string, at instant) (isNew bool) {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	f := &ep.foreign
	if isNew = f.cluster != cluster; isNew {
		*f = foreignReplies{cluster: cluster}
	}
	if f.count == 0 {
		f.first = at
	}
	f.count, f.last = f.count+1, at
	return isNew
}

func (ep *endpoint) recentlyForeign(now instant) bool {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	return ep.foreign.count > 0 && now-ep.foreign.last < avoidForeignFor
}

// steadilyNames reports whether the endpoint votes for a change to the cluster.
func (ep *endpoint) steadilyNames(cluster string) bool {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	f, needed := ep.foreign, steadyFor
	if f.mixed {
		needed = steadyAfterMixed
	}
	return f.cluster == cluster && f.count >= steadyReplies && f.last-f.first >= needed
}

// forgetCluster drops what was relative to the client's former cluster.
func (ep *endpoint) forgetCluster() {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	ep.foreign, ep.lastNode = foreignReplies{}, ""
}
