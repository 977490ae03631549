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

// deadlines is a heap of every lease, wait and hold, the earliest at index 0.
type deadlines []deadline

func (d *deadlines) set(of timed, at time.Duration) {
	t := of.ownTimer()
	if t.slot == 0 {
		*d = append(*d, deadline{of: of})
		t.slot = int32(len(*d))
	}
	(*d)[t.slot-1].at = at
	heap.Fix(d, int(t.slot-1))
}

func (d *deadlines) clear(of timed) {
	if t := of.ownTimer(); t.slot != 0 {
		heap.Remove(d, int(t.slot-1))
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

func (d deadlines) Len() int { return len(d) }

func (d deadlines) Less(i, j int) bool {
	if d[i].at != d[j].at {
		return d[i].at < d[j].at
	}
	return d[i].of.ownTimer().arrival < d[j].of.ownTimer().arrival
}

func (d deadlines) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].of.ownTimer().slot, d[j].of.ownTimer().slot = int32(i+1), int32(j+1)
}

func (d *deadlines) Push(x any) { *d = append(*d, x.(deadline)) }

// Pop drops the last item. It returns nothing, which saves an allocation.
func (d *deadlines) Pop() any {
	last := len(*d) - 1
	(*d)[last] = deadline{}
	*d = (*d)[:last]
	return nil
}
