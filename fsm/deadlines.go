package fsm

import (
	"container/heap"
	"time"
)

// timer is the place of a claim or a session in the deadline heap.
type timer struct {
	slot    int32  // its index plus one; zero if it is not in the heap
	arrival uint64 // its order of arrival, which also breaks ties in the heap
}

func (t *timer) ownTimer() *timer { return t }

// timed is a *claim or a *session.
type timed interface{ ownTimer() *timer }

type deadline struct {
	at time.Duration
	of timed
}

// deadlines holds every lease, wait and hold.
type deadlines struct {
	heap deadlineHeap
	sum  uint64 // of each deadline's digest
}

// deadlineHeap has the earliest deadline at index 0.
type deadlineHeap []deadline

func (d *deadlines) set(of timed, at time.Duration) {
	t := of.ownTimer()
	if t.slot == 0 {
		d.heap = append(d.heap, deadline{of: of})
		t.slot = int32(len(d.heap))
	} else {
		d.sum -= t.digest(d.heap[t.slot-1].at)
	}
	d.sum += t.digest(at)
	d.heap[t.slot-1].at = at
	heap.Fix(&d.heap, int(t.slot-1))
}

func (d *deadlines) clear(of timed) {
	if t := of.ownTimer(); t.slot != 0 {
		d.sum -= t.digest(d.heap[t.slot-1].at)
		heap.Remove(&d.heap, int(t.slot-1))
		t.slot = 0
	}
}

// schedule brings the heap in line with the claim's progress.
func (d *deadlines) schedule(c *claim) {
	if at, ok := c.ownDeadline(); ok {
		d.set(c, at)
	} else {
		d.clear(c)
	}
}

func (d deadlineHeap) Len() int { return len(d) }

func (d deadlineHeap) Less(i, j int) bool {
	if d[i].at != d[j].at {
		return d[i].at < d[j].at
	}
	return d[i].of.ownTimer().arrival < d[j].of.ownTimer().arrival
}

func (d deadlineHeap) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].of.ownTimer().slot, d[j].of.ownTimer().slot = int32(i+1), int32(j+1)
}

func (d *deadlineHeap) Push(x any) { *d = append(*d, x.(deadline)) }

// Pop drops the last item. It returns nothing, which saves an allocation.
func (d *deadlineHeap) Pop() any {
	last := len(*d) - 1
	(*d)[last] = deadline{}
	*d = (*d)[:last]
	return nil
}
