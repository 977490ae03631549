package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/picketlock/picket/api"
)

// Status returns one node's view of the cluster, with or without a quorum. To
// ask a certain node, use a client with that endpoint alone.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	op := c.operation(ctx, 0)
	if op.needsNoCluster = true; len(c.router.configured) == 1 {
		op.endpoint = c.router.configured[0] // and no learned member
	}
	return get[api.Status](&op, "/v1/status")
}

// Members returns the leader's view of the cluster's nodes.
func (c *Client) Members(ctx context.Context) (api.Cluster, error) {
	op := c.operation(ctx, 0)
	return get[api.Cluster](&op, "/v1/members")
}

// AddMember adds a running node to the cluster.
//
// Like [Client.RemoveMember] and [Client.MoveLeader], it needs an admin key,
// and returns [ErrInvalid] for a change that is not safe. These three are not
// sent twice: after [ErrUnavailable], see what [Client.Members] says.
func (c *Client) AddMember(ctx context.Context, name, address string) (api.Cluster, error) {
	return c.change(ctx, http.MethodPost, "/v1/members", &api.MemberRequest{Name: name, Address: address})
}

// RemoveMember takes a node out of the cluster.
func (c *Client) RemoveMember(ctx context.Context, name string) (api.Cluster, error) {
	if name == "" || name == "." || name == ".." {
		return api.Cluster{}, invalid("name", "must be a member's name, not %q", name)
	}
	return c.change(ctx, http.MethodDelete, "/v1/members/"+url.PathEscape(name), nil)
}

// MoveLeader makes the named node the leader. An empty name leaves the choice
// to the present leader.
func (c *Client) MoveLeader(ctx context.Context, name string) (api.Cluster, error) {
	return c.change(ctx, http.MethodPost, "/v1/leader", &api.MemberRequest{Name: name})
}

func get[T any](op *operation, path string) (reply T, err error) {
	err = op.retryRequest(func(ctx context.Context, l *link) (err error) {
		reply, err = fetch[T](ctx, l, request{method: http.MethodGet, path: path})
		return err
	})
	return reply, err
}

// change sends a request that is not safe to repeat, unless the node says that
// it did nothing.
func (c *Client) change(ctx context.Context, method, path string, body *api.MemberRequest) (api.Cluster, error) {
	r := request{method: method, path: path}
	if body != nil {
		r.body, _ = json.Marshal(body) // two strings
	}
	op := c.operation(ctx, 0)
	op.writes = true
	for {
		if _, err := c.Members(ctx); err != nil { // finds a node that has a leader
			return api.Cluster{}, err
		}
		// The change gets a link of its own, since it may cause a failover from the shared one.
		l := c.router.newLink(c.router.current.Load().endpoint)
		conn := l.connection(callTrack)
		var cluster api.Cluster
		err := op.tryRequest(l, never, func(ctx context.Context, l *link) (err error) {
			cluster, err = fetch[api.Cluster](ctx, l, r)
			return err
		})
		l.close(errMoved)
		if err == nil {
			return cluster, nil
		}
		if err = op.failed(conn, err); err == nil && op.mayHaveApplied {
			err = op.unavailable(nil)
		}
		if err != nil {
			return api.Cluster{}, err
		}
	}
}
