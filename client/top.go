package client

import (
	"context"

	"github.com/picketlock/picket/api"
)

// Top returns the locks and API keys with the most waiters, waiting time, grants
// or refusals over the last minutes.
func (c *Client) Top(ctx context.Context, request api.TopRequest) (api.Top, error) {
	answer, err := c.call(ctx, api.Call{Top: &request})
	if err != nil {
		return api.Top{}, err
	}
	return *answer.Top, nil
}
