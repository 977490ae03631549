package proposer

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"github.com/picketlock/picket/internal/redislog"
)

// Work is counted in entries' budgets.
const (
	// leastWork is what any job counts as when flows take turns.
	leastWork = 1.0 / 4096
	// heavyWork is far more than taking, renewing or freeing a lock needs.
	heavyWork = 1.0 / 16
	// A heavy job's connection and script stay suspect for suspectFor, or until they
	// have run lightly.
	suspectFor  = 30 * time.Second
	maxSuspects = 20_000
)

// redisQueue orders Redis jobs by fair queuing: the flow that has caused the least
// work goes next. A job's work is known only once it has run, so a flow that ran a
// heavy script waits until the others have had as much.
//
// Each API key has two flows. A job goes to the second if its connection or its
// script was heavy lately. So a flood of heavy scripts does not delay the renewals of
// the same key either, which matters most while keys are off.
//
// Only Run uses it.
type redisQueue struct {
	flows  map[flowID]*flow // every one seen in this term
	active []*flow          // those that have a job
	// floor is the work of the flow that went last. A flow that was idle starts
	// there, so it cannot save up turns.
	floor    float64
	suspects map[uint64]time.Duration // until a cluster time
}

type flowID struct {
	key   string
	heavy bool
}

type flow struct {
	flowID
	jobs []*redislog.Job
	work float64
}

// activate returns a flow to which a job is about to be added.
func (q *redisQueue) activate(id flowID) *flow {
	f := q.flows[id]
	if f == nil {
		if q.flows == nil {
			q.flows = map[flowID]*flow{}
		}
		f = &flow{flowID: id}
		q.flows[id] = f
	}
	if len(f.jobs) == 0 {
		f.work, q.active = max(f.work, q.floor), append(q.active, f)
	}
	return f
}

func (q *redisQueue) push(job *redislog.Job) {
	f := q.activate(flowID{key: job.Key})
	f.jobs = append(f.jobs, job)
}

// putBack returns jobs, whose entry did not apply, to the front.
func (q *redisQueue) putBack(jobs []*redislog.Job) {
	byKey := map[string][]*redislog.Job{}
	for _, job := range jobs {
		byKey[job.Key] = append(byKey[job.Key], job)
	}
	for key, returned := range byKey {
		f := q.activate(flowID{key: key})
		f.jobs = append(returned, f.jobs...)
	}
}

// pop removes the next job, if there is one.
func (q *redisQueue) pop(now time.Duration) (*redislog.Job, *flow) {
	for len(q.active) > 0 {
		f := slices.MinFunc(q.active, func(a, b *flow) int { return cmp.Compare(a.work, b.work) })
		job := f.jobs[0]
		q.floor, f.jobs[0], f.jobs = f.work, nil, f.jobs[1:]
		if len(f.jobs) == 0 {
			q.active = slices.DeleteFunc(q.active, func(other *flow) bool { return other == f })
		}
		if f.heavy || !q.suspect(job, now) {
			return job, f
		}
		heavy := q.activate(flowID{job.Key, true})
		heavy.jobs = append(heavy.jobs, job)
	}
	return nil, nil
}

// charge accounts for the work of a job that pop returned.
func (q *redisQueue) charge(job *redislog.Job, from *flow, work float64, now time.Duration) {
	if work >= heavyWork {
		if q.suspects == nil || len(q.suspects) >= maxSuspects {
			q.suspects = map[uint64]time.Duration{}
		}
		for _, trait := range traits(job) {
			q.suspects[trait] = now + suspectFor
		}
	} else if from.heavy { // as a script is that was heavy only to compile
		for _, trait := range traits(job) {
			delete(q.suspects, trait)
		}
	}
	from.work += max(work, leastWork)
}

func (q *redisQueue) suspect(job *redislog.Job, now time.Duration) bool {
	if len(q.suspects) == 0 {
		return false
	}
	t := traits(job)
	return q.suspects[t[0]] > now || q.suspects[t[1]] > now
}

var traitSeed = maphash.MakeSeed()

// traits includes the API key, so that no key can make another's script suspect.
func traits(job *redislog.Job) [2]uint64 {
	return [2]uint64{
		maphash.Comparable(traitSeed, [2]string{job.Key, job.Conn}),
		maphash.Comparable(traitSeed, [2]string{job.Key, cmp.Or(job.Script, job.Conn)}),
	}
}

// drain removes every job.
func (q *redisQueue) drain() (jobs []*redislog.Job) {
	for _, f := range q.active {
		jobs = append(jobs, f.jobs...)
	}
	*q = redisQueue{}
	return jobs
}
