package proposer

import (
	"slices"
	"time"

	"github.com/picketlock/picket/fsm"
)

const (
	// laneBytes is about the most that one lane adds to an entry.
	laneBytes = 64 << 10

	maxPriority   = 200_000
	maxWork       = 20_000
	maxWorkBytes  = 16 << 20
	maxReads      = 20_000
	maxQueueDelay = 250 * time.Millisecond // once minShedLength are waiting
	minShedLength = 1000
)

// queue holds the requests for the coming entries. Commands that keep or free a
// lock have the priority lane, so a flood of acquires neither delays them nor
// gets them refused.
type queue struct {
	priorityLane, work lane
	reads              []*Request
}

type lane struct {
	requests []*Request
	bytes    int
}

func (q *queue) len() int { return len(q.priorityLane.requests) + len(q.work.requests) + len(q.reads) }

// laneOf returns nil for a read.
func (q *queue) laneOf(req *Request) *lane {
	switch cmd := req.Command; {
	case cmd.Op == 0:
		return nil
	case cmd.IsRenewal(), cmd.Op == fsm.OpRelease, cmd.Op == fsm.OpCloseSession, cmd.Op == fsm.OpDisconnect:
		return &q.priorityLane
	}
	return &q.work // which includes a renewal that sets a value
}

// add reports whether there was room.
func (q *queue) add(req *Request) bool {
	l := q.laneOf(req)
	if l == nil {
		if len(q.reads) >= maxReads {
			return false
		}
		q.reads = append(q.reads, req)
		return true
	}
	n := len(l.requests)
	if n >= maxPriority || l == &q.work && (n >= maxWork || l.bytes >= maxWorkBytes ||
		n >= minShedLength && req.submitted.Sub(l.requests[0].submitted) > maxQueueDelay) {
		return false
	}
	l.requests, l.bytes = append(l.requests, req), l.bytes+req.Command.Size()
	return true
}

// take removes one entry's worth.
func (q *queue) take() (commands, reads []*Request) {
	reads, q.reads = q.reads, nil
	return q.work.take(q.priorityLane.take(nil)), reads
}

func (l *lane) take(taken []*Request) []*Request {
	n := 0
	for size := 0; n < len(l.requests) && size < laneBytes; n++ {
		req := l.requests[n]
		size += req.Command.Size()
		l.bytes -= req.Command.Size()
		// To grant a lock to a caller who has gone would only block it.
		if !req.abandoned || req.Command.Op != fsm.OpAcquire {
			taken = append(taken, req)
		}
	}
	l.requests = slices.Delete(l.requests, 0, n)
	return taken
}

// putBack returns taken requests, which did not apply, to the front.
func (q *queue) putBack(requests []*Request) {
	var priorityLane, work []*Request
	for _, req := range requests {
		switch q.laneOf(req) {
		case &q.priorityLane:
			priorityLane, q.priorityLane.bytes = append(priorityLane, req), q.priorityLane.bytes+req.Command.Size()
		case &q.work:
			work, q.work.bytes = append(work, req), q.work.bytes+req.Command.Size()
		default:
			q.reads = append(q.reads, req)
		}
	}
	q.priorityLane.requests = slices.Insert(q.priorityLane.requests, 0, priorityLane...)
	q.work.requests = slices.Insert(q.work.requests, 0, work...)
}
