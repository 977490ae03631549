package client

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
)

// observeWait is the length of one long poll.
const observeWait = time.Minute

// Leadership is one term as the leader of an election. An election is an
// exclusive lock, whose holder publishes a value.
type Leadership struct{ lock *Lock }

// Campaign waits until the caller leads the named election, or ctx ends.
// Observers then see the value, such as the leader's address.
func (c *Client) Campaign(ctx context.Context, name, value string, opts ...Option) (*Leadership, error) {
	o, err := c.claimOptions(name, append(slices.Clip(opts), Value(value)), false)
	if err != nil {
		return nil, err
	}
	if o.request.Mode == api.Shared {
		return nil, invalid("mode", "must be exclusive: an election has one leader")
	}
	lock, err := c.lock(ctx, o)
	if err != nil {
		return nil, err
	}
	return &Leadership{lock}, nil
}

// Token is the term's fencing token, which is higher than any earlier term's.
func (l *Leadership) Token() uint64 { return l.lock.Token() }

// Context ends before another can lead. See [Lock.Context].
func (l *Leadership) Context() context.Context { return l.lock.Context() }

// SetValue changes what observers see, within the same term.
func (l *Leadership) SetValue(ctx context.Context, value string) error {
	return l.lock.SetValue(ctx, value)
}

// Resign hands over to the next candidate. See [Lock.Unlock].
func (l *Leadership) Resign(ctx context.Context) error { return l.lock.Unlock(ctx) }

// Leader returns the leader of an election. Its Token is zero if there is none.
func (c *Client) Leader(ctx context.Context, name string) (api.Holder, error) {
	view, err := c.Inspect(ctx, name)
	return leaderOf(&view), err
}

// Observe yields the leader of an election, as [Client.Leader] does, and then
// each change of the leader or its value. It skips those that are over before it
// looks. It ends only with an error, such as that of ctx.
func (c *Client) Observe(ctx context.Context, name string) iter.Seq2[api.Holder, error] {
	return func(yield func(api.Holder, error) bool) {
		call := api.Call{Lock: &api.LockRequest{Name: name}}
		if err := call.Check(); err != nil {
			yield(api.Holder{}, refused(err))
			return
		}
		var last api.Holder
		epoch := c.currentEpoch()
		for first := true; ; first = false {
			op := c.operation(ctx, never)
			op.life = epoch
			answer, err := op.do(call)
			for errors.Is(err, errClusterChanged) {
				op, epoch = c.operation(ctx, never), c.currentEpoch()
				op.life = epoch
				answer, err = op.do(api.Call{Lock: &api.LockRequest{Name: name}})
			}
			if err != nil {
				yield(api.Holder{}, err)
				return
			}
			leader := leaderOf(answer.Lock)
			if (first || leader.Token != last.Token || leader.Value != last.Value) && !yield(leader, nil) {
				return
			}
			last = leader
			call.Lock = &api.LockRequest{Name: name, After: &answer.Lock.Revision, WaitMs: observeWait.Milliseconds()}
		}
	}
}

func leaderOf(view *api.LockView) api.Holder {
	for _, holder := range view.Holders {
		if holder.Mode == api.Exclusive && !holder.Ended {
			return holder
		}
	}
	return api.Holder{}
}
