package proposer

import (
	"cmp"
	"slices"
)

const (
	// laneBytes is about the most that one lane adds to an entry.
	laneBytes = 64 << 10
	// turnBytes is what a key may add to an entry before the next key has its turn.
	turnBytes = 512
	// floodBytes is the most that a key with a backlog of over laneBytes adds to an
	// entry, while other keys are at work. Their calls wait for the entry in flight
	// and then for their own, so both must be quick to apply.
	floodBytes = laneBytes / 4
)

// lane is a queue of commands in which API keys take turns, by deficit round
// robin. Each key's commands keep their order.
type lane struct {
	byKey      map[string]*keyQueue // every key seen in this term
	active     []*keyQueue          // those that have a request
	len, bytes int
	takes      int
	// deferred says that requests came back since the last take.
	deferred bool
}

type keyQueue struct {
	requests []*Request
	bytes    int
	taken    int // how many of requests the present take has used
	keep     int // how many of its bytes the present take must leave
	credit   int // bytes that the key may still add; negative after a large command
	rank     int // the key with the lowest goes first in the next entry
}

func (l *lane) queueOf(req *Request) *keyQueue {
	key := req.Command.Caller.Key
	own := l.byKey[key]
	if own == nil {
		if l.byKey == nil {
			l.byKey = map[string]*keyQueue{}
		}
		own = new(keyQueue)
		l.byKey[key] = own
	}
	return own
}

// count accounts for a request that is about to be put in own.requests.
func (l *lane) count(own *keyQueue, req *Request) {
	if own.bytes == 0 {
		l.active = append(l.active, own)
	}
	size := req.Command.Size()
	own.bytes, l.bytes, l.len = own.bytes+size, l.bytes+size, l.len+1
}

func (l *lane) push(own *keyQueue, req *Request) {
	l.count(own, req)
	own.requests = append(own.requests, req)
}

// putBack returns taken requests to the front of their keys' queues.
func (l *lane) putBack(requests []*Request) {
	byQueue := map[*keyQueue][]*Request{}
	for _, req := range requests {
		own := l.queueOf(req)
		l.count(own, req)
		byQueue[own] = append(byQueue[own], req)
	}
	for own, returned := range byQueue {
		own.requests = slices.Insert(own.requests, 0, returned...)
	}
	l.deferred = true
}

// take appends one entry's worth of requests to taken. shared says that several
// keys are at work.
func (l *lane) take(taken []*Request, shared bool) []*Request {
	first, keys := len(taken), len(l.active)
	if keys == 0 {
		return taken
	}
	// An entry's budget may run out at its first command, so keys take turns at
	// going first too. Those that the last entry had no room for come before all.
	slices.SortStableFunc(l.active, func(a, b *keyQueue) int { return cmp.Compare(a.rank, b.rank) })
	l.takes++
	for _, own := range l.active {
		if own.keep = 0; shared && own.bytes > laneBytes {
			own.keep = own.bytes - floodBytes
		}
	}
	for stop, served := l.bytes-laneBytes, true; served; {
		served = false
		for _, own := range l.active {
			if l.bytes > stop && own.bytes > own.keep {
				taken, served = l.takeTurn(own, taken), true
			}
		}
	}
	l.active[0].rank++
	l.active = slices.DeleteFunc(l.active, func(own *keyQueue) bool {
		own.requests, own.taken = slices.Delete(own.requests, 0, own.taken), 0
		return len(own.requests) == 0
	})
	// Without a backlog there is nothing to share, and claims join a lock's queue
	// in the order in which they arrived.
	if keys > 1 && l.len == 0 && !l.deferred {
		slices.SortStableFunc(taken[first:], func(a, b *Request) int { return a.submitted.Compare(b.submitted) })
	}
	l.deferred = false
	return taken
}

func (l *lane) takeTurn(own *keyQueue, taken []*Request) []*Request {
	own.rank = 2 * l.takes
	for own.credit += turnBytes; own.credit > 0 && own.bytes > 0; own.taken++ {
		req := own.requests[own.taken]
		size := req.Command.Size()
		own.credit, own.bytes, l.bytes, l.len = own.credit-size, own.bytes-size, l.bytes-size, l.len-1
		if !req.pointless() {
			taken = append(taken, req)
		}
	}
	if own.bytes == 0 {
		own.credit = 0
	}
	return taken
}

// all yields every request, in no particular order.
func (l *lane) all(yield func(*Request) bool) {
	for _, own := range l.active {
		for _, req := range own.requests {
			if !yield(req) {
				return
			}
		}
	}
}
