package client

import (
	"cmp"
	"context"
	"iter"

	"github.com/picketlock/picket/api"
)

// Revision returns the revision of the cluster's latest event. Pass it to
// [Client.Watch] to start at the present.
func (c *Client) Revision(ctx context.Context) (uint64, error) {
	answer, err := c.call(ctx, api.Call{Events: &api.EventsRequest{Limit: new(int64(1))}})
	if err != nil {
		return 0, err
	}
	return answer.Events.Revision, nil
}

// Events yields the history of the locks with the prefix, from after a
// revision up to the present. Zero starts at the oldest event kept. It fails
// with [ErrTooOld] rather than skip an event.
func (c *Client) Events(ctx context.Context, prefix string, after uint64) iter.Seq2[api.Event, error] {
	type cursor struct {
		after, end uint64
		epoch      context.Context
	}
	return pages(cursor{after: after}, func(at cursor) ([]api.Event, cursor, bool, error) {
		if at.epoch == nil {
			at.epoch = c.currentEpoch()
		}
		op := c.operation(ctx, 0)
		op.life = at.epoch
		page, err := op.eventPage(prefix, at.after)
		if err != nil {
			return nil, at, false, err
		}
		// The end is fixed by the first page, or a busy cluster would have none.
		next := cursor{page.Next, cmp.Or(at.end, page.Revision), at.epoch}
		return page.Events, next, next.after < next.end, nil
	})
}

func (op *operation) eventPage(prefix string, after uint64) (*api.EventPage, error) {
	call := api.Call{Events: &api.EventsRequest{Prefix: prefix, After: &after, Limit: pageSize()}}
	if err := call.Check(); err != nil {
		return nil, refused(err)
	}
	answer, err := op.do(call)
	return answer.Events, err
}
