package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/clock"
)

const (
	firstWaitReport = 200 * time.Millisecond
	waitReportEvery = time.Second
)

// Claim describes a claim without renewing it: a waiter's position, or a
// holder's token and lease. It returns [ErrLost] if the claim has ended.
func (c *Client) Claim(ctx context.Context, id string) (api.ClaimView, error) {
	answer, err := c.call(ctx, api.Call{Claim: &api.IDRequest{ID: id}})
	if err != nil {
		return api.ClaimView{}, err
	}
	return *answer.Claim, nil
}

// reportWaits feeds an OnWait function until stop is called.
func (c *Client) reportWaits(id string, report func(Wait)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		var last Wait
		look := c.readWait
		for pause := firstWaitReport; clock.Sleep(ctx, pause); pause = min(2*pause, waitReportEvery) {
			wait, err := look(ctx, id, last)
			if errors.Is(err, ErrInvalid) {
				look = c.readWaitOfOlderNode
				wait, err = look(ctx, id, last)
			}
			if err == nil && wait.Position > 0 && (wait.Lock != last.Lock || wait.Position != last.Position || !sameHolders(wait, last)) {
				last = wait
				report(wait)
			}
		}
	}()
	return func() { cancel(); <-stopped }
}

// readWait returns a zero Position if the claim does not wait.
func (c *Client) readWait(ctx context.Context, id string, last Wait) (Wait, error) {
	view, err := c.Claim(ctx, id)
	if err != nil || view.State != api.ClaimWaiting {
		return Wait{}, err
	}
	// A page lists ten holders, where a view of one lock would list a thousand.
	answer, err := c.call(ctx, api.Call{Locks: &api.LocksRequest{Prefix: view.Lock, Limit: new(int64(1))}})
	if err != nil || len(answer.Locks.Locks) == 0 || answer.Locks.Locks[0].Name != view.Lock {
		return Wait{}, err
	}
	wait := Wait{Lock: view.Lock, Holders: answer.Locks.Locks[0].Holders, Position: view.Position}
	if !sameHolders(wait, last) { // the position may be from before the hand-over
		if view, err = c.Claim(ctx, id); view.Lock != wait.Lock {
			return Wait{}, err
		}
		wait.Position = view.Position
	}
	return wait, nil
}

// readWaitOfOlderNode is for a release that cannot read a claim. There, only the
// refusal to renew a waiter has its position.
func (c *Client) readWaitOfOlderNode(ctx context.Context, id string, _ Wait) (Wait, error) {
	_, err := c.call(ctx, api.Call{Renew: &api.IDRequest{ID: id}})
	if busy := detailOf(err); busy.Code == api.CodeBusy {
		return Wait{busy.Lock, busy.Holders, busy.Position}, nil
	}
	return Wait{}, err
}

func sameHolders(a, b Wait) bool {
	return slices.EqualFunc(a.Holders, b.Holders, func(a, b api.Holder) bool { return a.Token == b.Token })
}
