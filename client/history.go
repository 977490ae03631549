package client

import (
	"cmp"
	"context"
	"iter"

	"github.com/picketlock/picket/api"
)

// EventPages is [Client.Events] a page at a time. The first page's Begins says
// whether older events have been dropped, and so whether the absence of an event
// means anything. A page can be empty.
func (c *Client) EventPages(ctx context.Context, prefix string, after uint64) iter.Seq2[api.EventPage, error] {
	return func(yield func(api.EventPage, error) bool) {
		epoch := c.currentEpoch()
		for next, end := after, uint64(0); ; {
			op := c.operation(ctx, 0)
			op.life = epoch
			page, err := op.eventPage(prefix, next)
			if err != nil {
				yield(api.EventPage{}, err)
				return
			}
			// The end is fixed by the first page, or a busy cluster would have none.
			next, end = page.Next, cmp.Or(end, page.Revision)
			if !yield(*page, nil) || next >= end {
				return
			}
		}
	}
}
