package raft

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/fsm"
)

// leaderTerm is one spell of leadership, with one cluster clock. Every request
// belongs to a reign and ends with it: a grant made under a later clock says
// nothing of how long after this request's sending it is safe.
type leaderTerm struct {
	node *Node
	term uint64
	wake chan struct{}
	open atomic.Bool // its first entry has applied

	// Only the proposer writes these, and base and began only before open.
	base     time.Duration // the cluster time at began
	began    time.Time
	revision uint64 // of the last event seen

	mu      sync.Mutex
	over    bool
	queue   queue
	parked  map[string][]*Request // by the id of a queued claim
	left    []string              // ids that have lost a parked request
	watches map[string]map[*Request]struct{}
}

func newLeaderTerm(n *Node, term uint64) *leaderTerm {
	return &leaderTerm{
		node: n, term: term, wake: make(chan struct{}, 1),
		parked: map[string][]*Request{}, watches: map[string]map[*Request]struct{}{},
	}
}

func (r *leaderTerm) submit(requests []*Request) {
	now := time.Now()
	r.mu.Lock()
	for _, req := range requests {
		req.leaderTerm, req.submitted = r, now
		if r.over {
			req.fail(ErrNotApplied)
		} else if !r.queue.add(req) {
			req.fail(ErrOverloaded)
		}
	}
	r.mu.Unlock()
	notify(r.wake)
}

func (r *leaderTerm) abandon(req *Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	req.abandoned = true
	r.unwatch(req)
	id := req.Command.ID
	if i := slices.Index(r.parked[id], req); i >= 0 {
		if r.parked[id] = slices.Delete(r.parked[id], i, i+1); len(r.parked[id]) == 0 {
			delete(r.parked, id)
		}
		r.leave(req)
	}
}

// leave notes that a queued claim has one request fewer.
func (r *leaderTerm) leave(req *Request) {
	if req.Command.Session == "" {
		r.left = append(r.left, req.Command.ID)
		notify(r.wake)
	}
}

// proposal is one entry, and the requests that ride on it.
type proposal struct {
	entry fsm.Entry
	// The entry's commands are its disconnects, then one for each of commands.
	disconnects []string
	commands    []*Request
	reads       []*Request
}

// take fills a proposal. No other is in flight, so a claim with no parked
// request has none open, unless one is still queued: that follows the
// disconnect in the log, and undoes it.
func (r *leaderTerm) take() *proposal {
	const maxDisconnects = 1000
	r.mu.Lock()
	defer r.mu.Unlock()
	p := new(proposal)
	p.commands, p.reads = r.queue.take()
	n := min(len(r.left), maxDisconnects)
	p.entry.Commands = make([]fsm.Command, 0, n+len(p.commands))
	for _, id := range r.left[:n] {
		if r.parked[id] == nil {
			p.disconnects = append(p.disconnects, id)
			p.entry.Commands = append(p.entry.Commands, fsm.Command{Op: fsm.OpDisconnect, ID: id})
		}
	}
	r.left = slices.Delete(r.left, 0, n)
	for _, req := range p.commands {
		p.entry.Commands = append(p.entry.Commands, req.Command)
	}
	return p
}

// putBack undoes take, for a proposal that surely did not apply.
func (r *leaderTerm) putBack(p *proposal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.left = append(r.left, p.disconnects...)
	r.queue.putBack(slices.Concat(p.commands, p.reads))
}

// deliver hands out what an entry gave.
func (r *leaderTerm) deliver(p *proposal, out *fsm.Output) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, id := range p.disconnects {
		if out.Results[i].Deferred {
			r.left = append(r.left, id)
		}
	}
	var deferred []*Request
	for i, req := range p.commands {
		req.appliedAt = p.entry.Time
		switch result := out.Results[len(p.disconnects)+i]; {
		case result.Deferred:
			deferred = append(deferred, req)
		case !result.Waiting:
			req.finish(result)
		case req.abandoned:
			r.leave(req)
		default:
			r.parked[req.Command.ID] = append(r.parked[req.Command.ID], req)
		}
	}
	r.queue.putBack(deferred)
	for _, s := range out.Settled {
		for _, req := range r.parked[s.ID] {
			req.finish(s.Result)
		}
		delete(r.parked, s.ID)
	}
	for _, req := range p.reads {
		req.finish(fsm.Result{})
	}
}

// end fails every request. The outcome of inFlight, if any, is not known.
func (r *leaderTerm) end(inFlight *proposal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.over = true
	failAll := func(requests []*Request, err error) {
		for _, req := range requests {
			req.fail(err)
		}
	}
	if inFlight != nil {
		failAll(inFlight.commands, ErrUnknown)
		failAll(inFlight.reads, ErrNotApplied)
	}
	for _, requests := range r.parked {
		failAll(requests, ErrUnknown)
	}
	failAll(slices.Concat(r.queue.priorityLane.requests, r.queue.work.requests, r.queue.reads), ErrNotApplied)
	for _, watching := range r.watches {
		for req := range watching {
			r.unwatch(req)
			req.fail(ErrNotApplied)
		}
	}
	r.queue, r.parked = queue{}, nil
}

func (r *leaderTerm) queueLength() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queue.len()
}
