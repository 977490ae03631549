package proposer

import (
	"iter"
	"slices"
	"time"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/raft/internal/outcome"
)

// Submit queues requests for the next entry. It does not block.
func (p *Proposer) Submit(requests iter.Seq[*Request]) {
	now := time.Now()
	p.mu.Lock()
	for req := range requests {
		req.proposer, req.submitted = p, now
		p.enqueue(req)
	}
	p.mu.Unlock()
	p.notify()
}

// enqueue queues a request, or gives it its outcome.
//
// Invariant: no command reaches the log that the decoder would refuse. Once
// committed, such an entry would stop every node, at every start.
func (p *Proposer) enqueue(req *Request) {
	if p.ended {
		req.fail(outcome.ErrNotApplied)
		return
	}
	if refusal := req.check(fsm.MaxFormat); refusal != nil {
		req.finish(fsm.Result{Refusal: refusal})
		return
	}
	if !p.queue.add(req) {
		req.fail(ErrOverloaded)
	}
}

// notify wakes Run.
func (p *Proposer) notify() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *Proposer) abandon(req *Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	req.abandoned = true
	p.unwatch(req)
	id := req.Command.ID
	if parked := p.parked[id]; req.parkedAt < len(parked) && parked[req.parkedAt] == req {
		last := len(parked) - 1
		parked[req.parkedAt], parked[last].parkedAt = parked[last], req.parkedAt
		if p.parked[id] = slices.Delete(parked, last, last+1); last == 0 {
			delete(p.parked, id)
		}
		p.leave(req)
	}
}

// leave notes that a queued claim has one request fewer.
func (p *Proposer) leave(req *Request) {
	if req.Command.Session == "" {
		p.left = append(p.left, req.Command.ID)
		p.notify()
	}
}

// proposal is one entry, and the requests that it answers.
type proposal struct {
	entry fsm.Entry
	// The entry's commands are its disconnects, then one for each of commands.
	disconnects []string
	commands    []*Request
	reads       []*Request
	// jobs are those whose effects the entry has.
	jobs []*redislog.Job
}

// take moves one entry's worth of requests from the queue to a proposal.
//
// Invariant: a claim stays disconnected only if no request for it is open. No
// other entry is in flight, so an open request is either parked or queued. A
// parked one prevents the disconnect. A queued one follows the disconnect in
// the log, and undoes it.
func (p *Proposer) take() *proposal {
	const maxDisconnects = 1000
	p.mu.Lock()
	defer p.mu.Unlock()
	if next := p.takeSwitch(); next != nil {
		return next
	}
	next := &proposal{entry: fsm.Entry{Format: p.format}}
	p.takeArrived()
	next.commands, next.reads = p.queue.take()
	next.commands = p.refuseNewer(next.commands)
	n := min(len(p.left), maxDisconnects)
	next.entry.Commands = make([]fsm.Command, 0, n+len(next.commands))
	for _, id := range p.left[:n] {
		if p.parked[id] == nil {
			next.disconnects = append(next.disconnects, id)
			next.entry.Commands = append(next.entry.Commands, fsm.Command{Op: fsm.OpDisconnect, ID: id})
		}
	}
	p.left = slices.Delete(p.left, 0, n)
	for _, req := range next.commands {
		next.entry.Commands = append(next.entry.Commands, *req.Command)
	}
	return next
}

// putBack undoes take, for a proposal that surely did not apply.
func (p *Proposer) putBack(next *proposal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.left = append(p.left, next.disconnects...)
	p.queue.putBack(slices.Concat(next.commands, next.reads))
	p.redis.putBack(next.jobs)
}

// deliver answers, parks or queues again each request of an entry that applied.
func (p *Proposer) deliver(next *proposal, out *fsm.Output) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, id := range next.disconnects {
		if out.Results[i].Deferred {
			p.left = append(p.left, id)
		}
	}
	var deferred []*Request
	for i, req := range next.commands {
		req.appliedAt = next.entry.Time
		switch result := out.Results[len(next.disconnects)+i]; {
		case result.Deferred:
			deferred = append(deferred, req)
		case !result.Waiting:
			req.finish(result)
		case req.abandoned:
			p.leave(req)
		case req.NoPark:
			p.leave(req)
			req.finish(result)
		default:
			req.parkedAt = len(p.parked[req.Command.ID])
			p.parked[req.Command.ID] = append(p.parked[req.Command.ID], req)
		}
	}
	p.queue.putBack(deferred)
	for _, s := range out.Settled {
		for _, req := range p.parked[s.ID] {
			req.finish(s.Result)
		}
		delete(p.parked, s.ID)
	}
	for _, req := range next.reads {
		req.finish(fsm.Result{})
	}
}

// end fails every request.
//
// Invariant: a command gets ErrNotApplied only if it never reached the log. Those
// of inFlight, and parked claims, may yet be granted under the next leader.
func (p *Proposer) end(inFlight *proposal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
	failAll := func(requests []*Request, err error) {
		for _, req := range requests {
			req.fail(err)
		}
	}
	if inFlight != nil {
		failAll(inFlight.commands, outcome.ErrUnknown)
		failAll(inFlight.reads, outcome.ErrNotApplied)
		p.finishJobs(inFlight.jobs, outcome.ErrUnknown)
	}
	p.takeArrived()
	p.finishJobs(p.redis.drain(), outcome.ErrNotApplied)
	for _, requests := range p.parked {
		failAll(requests, outcome.ErrUnknown)
	}
	failAll(p.queue.all(), outcome.ErrNotApplied)
	for _, watching := range p.watches {
		for req := range watching {
			p.unwatch(req)
			req.fail(outcome.ErrNotApplied)
		}
	}
	p.queue, p.parked = queue{}, nil
}

// QueueLength returns how many requests wait for an entry.
func (p *Proposer) QueueLength() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queue.len() + p.redisJobs.Used()
}
