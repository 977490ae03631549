package proposer

import (
	"fmt"
	"runtime/debug"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/raft/internal/outcome"
)

// Each limit is divided among the keys by package share.
const (
	maxRedisJobs  = 100_000
	maxRedisBytes = 64 << 20
)

// SubmitRedis queues a job for the coming entries. It does not block.
func (p *Proposer) SubmitRedis(job *redislog.Job) {
	if err := p.admit(job); err != nil {
		job.Work.Done(err)
		return
	}
	p.notify()
}

func (p *Proposer) admit(job *redislog.Job) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.ended:
		return outcome.ErrNotApplied
	case !p.redisJobs.Take(job.Key, 1):
		return ErrOverloaded
	case !p.redisBytes.Take(job.Key, job.Bytes):
		p.redisJobs.Return(job.Key, 1)
		return ErrOverloaded
	}
	p.arrived = append(p.arrived, job)
	return nil
}

// takeArrived makes the jobs that have arrived eligible for the next entry.
//
// Invariant: a job runs only in an entry whose time was read after this. So a
// key's TTL never starts before its caller sent the command.
func (p *Proposer) takeArrived() {
	for _, job := range p.arrived {
		p.redis.push(job)
	}
	clear(p.arrived)
	p.arrived = p.arrived[:0]
}

// draftRedis runs jobs on a draft of the entry, until its budget is used up.
//
// Invariant: the draft is exact. No other entry is in flight, so the state is what
// this one will find, and the state machine applies a draft's effects first.
func (p *Proposer) draftRedis(next *proposal) {
	if len(p.redis.active) == 0 {
		return
	}
	p.stamp(&next.entry)
	p.config.State.Read(func(s *fsm.State) {
		if !p.runJobs(s.Draft(&next.entry), next) {
			// A panic may have left half a command in the draft.
			s.Draft(&next.entry)
			p.redis.putBack(next.jobs)
			next.jobs = nil
		}
	})
}

// runJobs reports whether the draft is whole.
func (p *Proposer) runJobs(draft keyspace.EntryDraft, next *proposal) bool {
	for left := 1.0; left > 0 && !draft.Full(); {
		job, from := p.redis.pop(next.entry.Time)
		if job == nil {
			break
		}
		used, err := runJob(job, draft, left)
		p.redis.charge(job, from, used, next.entry.Time)
		if err != nil {
			p.finishJobs([]*redislog.Job{job}, err)
			return false
		}
		next.jobs, left = append(next.jobs, job), left-used
	}
	return true
}

func runJob(job *redislog.Job, draft keyspace.EntryDraft, left float64) (used float64, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			used, err = 1, fmt.Errorf("%w: %v\n%s", redislog.ErrPanicked, cause, debug.Stack())
		}
	}()
	return job.Work.Draft(draft, left), nil
}

// deliverRedis ends the jobs of an entry that applied.
//
// Invariant: no reply leaves before this, not even to a read or a refusal. Until
// the entry has applied, this node may have been deposed and its draft be stale.
func (p *Proposer) deliverRedis(next *proposal, out *fsm.Output) {
	if out.DraftRefused {
		p.finishJobs(next.jobs, redislog.ErrUnfit)
	} else {
		p.finishJobs(next.jobs, nil)
	}
}

func (p *Proposer) finishJobs(jobs []*redislog.Job, err error) {
	for _, job := range jobs {
		p.redisJobs.Return(job.Key, 1)
		p.redisBytes.Return(job.Key, job.Bytes)
		job.Work.Done(err)
	}
}
