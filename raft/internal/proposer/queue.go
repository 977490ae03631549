package proposer

import (
	"slices"
	"time"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/share"
)

// Each limit is divided among the keys by package share.
const (
	// A lane of renewals or releases holds one request for each priorityStateBytes
	// that the state may have, within these bounds.
	minPriority, maxPriority = 20_000, 200_000
	priorityStateBytes       = 4 << 10

	maxWork       = 20_000
	maxWorkBytes  = 16 << 20
	maxReads      = 20_000
	maxQueueDelay = 250 * time.Millisecond // once a key has minShedLength waiting
	minShedLength = 1000

	// sharedFor is how long the queue counts as shared after a second key's request.
	// It spans the time between a quiet key's renewals.
	sharedFor = 30 * time.Second
)

// queue holds the requests for the coming entries. Each entry takes from every
// lane. Commands that keep or free a lock have lanes of their own, so a flood of
// other commands neither delays them nor gets them refused, even from the same key.
type queue struct {
	renewals, releases, work lane
	priorityLimit            int

	reads      []*Request
	readsByKey map[string]int

	// lastKey and lastAdded are those of the latest request.
	lastKey                string
	lastAdded, sharedUntil time.Time
}

func newQueue(maxStateBytes int) queue {
	q := queue{priorityLimit: maxPriority, readsByKey: map[string]int{}}
	if maxStateBytes > 0 {
		q.priorityLimit = min(max(maxStateBytes/priorityStateBytes, minPriority), maxPriority)
	}
	return q
}

func (q *queue) len() int { return q.renewals.len + q.releases.len + q.work.len + len(q.reads) }

// laneOf returns nil for a read.
func (q *queue) laneOf(req *Request) *lane {
	switch cmd := req.Command; {
	case cmd.Op == 0:
		return nil
	case cmd.IsRenewal():
		return &q.renewals
	case cmd.Op == fsm.OpRelease, cmd.Op == fsm.OpCloseSession, cmd.Op == fsm.OpDisconnect:
		return &q.releases
	}
	return &q.work // which includes a renewal that sets a value
}

// add reports whether the request's key had room.
func (q *queue) add(req *Request) bool {
	key, l := req.Command.Caller.Key, q.laneOf(req)
	if key != q.lastKey && q.lastKey != "" {
		q.sharedUntil = req.submitted.Add(sharedFor)
	}
	q.lastKey, q.lastAdded = key, req.submitted
	if l == nil {
		if !share.Allows(key, q.readsByKey[key], len(q.reads), 1, maxReads) {
			return false
		}
		q.addRead(req)
		return true
	}
	own := l.queueOf(req)
	n := len(own.requests)
	room := share.Allows(key, n, l.len, 1, q.priorityLimit)
	if l == &q.work {
		late := n >= minShedLength && req.submitted.Sub(own.requests[0].submitted) > maxQueueDelay
		room = !late && share.Allows(key, n, l.len, 1, maxWork) && share.Allows(key, own.bytes, l.bytes, req.Command.Size(), maxWorkBytes)
	}
	if room {
		l.push(own, req)
	}
	return room
}

func (q *queue) addRead(req *Request) {
	q.reads = append(q.reads, req)
	q.readsByKey[req.Command.Caller.Key]++
}

// take removes one entry's worth.
func (q *queue) take() (commands, reads []*Request) {
	reads, q.reads = q.reads, nil
	clear(q.readsByKey)
	shared := q.lastAdded.Before(q.sharedUntil)
	return q.work.take(q.releases.take(q.renewals.take(nil, shared), shared), shared), reads
}

// putBack returns taken requests, which did not apply, to the front.
func (q *queue) putBack(requests []*Request) {
	byLane := map[*lane][]*Request{}
	for _, req := range requests {
		if l := q.laneOf(req); l != nil {
			byLane[l] = append(byLane[l], req)
		} else {
			q.addRead(req)
		}
	}
	for l, returned := range byLane {
		l.putBack(returned)
	}
}

// all returns every request.
func (q *queue) all() []*Request {
	requests := slices.Clone(q.reads)
	for _, l := range []*lane{&q.renewals, &q.releases, &q.work} {
		requests = slices.AppendSeq(requests, l.all)
	}
	return requests
}
