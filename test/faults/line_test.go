package faults

import (
	"context"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const lineLock = "line/a"

// line is a holder and a queue that stand from before a round's first fault
// until after its last, and so pass through every election and snapshot.
type line struct {
	*caller
	round   *round
	session string
	// claims are in the order in which they must hold.
	claims []*api.AcquireRequest
}

func (r *round) formLine(ctx context.Context) *line {
	ctx, cancel := context.WithTimeout(ctx, testcluster.Patience)
	defer cancel()
	l := &line{caller: newCaller(r.wire, split(r.rng)), round: r}
	l.session = l.openSession(ctx, patientWait)
	var arrived []*api.AcquireRequest
	for _, priority := range []int64{0, 0, 2, 1, 2} {
		claim := identified(api.AcquireRequest{Lock: lineLock, Session: l.session, Priority: priority, WaitMs: patientWait.Milliseconds()})
		arrived = append(arrived, claim)
		timeout := 50 * time.Millisecond
		testcluster.Eventually(r.t, "a claim to join the line", func(context.Context) error {
			// A session's waiter needs no open request.
			timeout = min(2*timeout, attemptTimeout) // a slow machine may drop a call that is cut short
			brief, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			l.acquire(brief, claim)
			if view := l.do(ctx, api.Call{Lock: &api.LockRequest{Name: lineLock}}).Lock; view == nil || view.HolderCount+view.WaiterCount < len(arrived) {
				return violated("liveness", "the lock has %s", compact(view))
			}
			return nil
		})
	}
	l.claims = []*api.AcquireRequest{arrived[0], arrived[2], arrived[4], arrived[3], arrived[1]}
	return l
}

// serve releases each claim in turn, which must give the lock to the next.
func (l *line) serve(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, testcluster.Patience)
	defer cancel()
	for i, claim := range l.claims {
		view := l.do(ctx, api.Call{Lock: &api.LockRequest{Name: lineLock}}).Lock
		if view == nil || len(view.Holders) != 1 || view.Holders[0].Label != claim.ID || view.WaiterCount != len(l.claims)-i-1 {
			l.round.t.Error(violated("line", "it is the turn of %s, number %d of %d: %s", claim.ID, i+1, len(l.claims), compact(view)))
			break
		}
		l.release(ctx, claim.ID)
	}
	l.closeSession(ctx, l.session)
}
