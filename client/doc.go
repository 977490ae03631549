// Package client takes locks from a Picket cluster.
//
// Make one [Client] for the program, and share it. It finds the leader, renews
// leases in the background, and rides out elections and dead nodes.
//
//	c, err := client.New(client.Config{Endpoints: []string{"127.0.0.1:7400"}})
//	...
//	defer c.Close()
//
//	err = c.Do(ctx, "stock/42", func(ctx context.Context, token uint64) error {
//		return work(ctx, token)
//	})
//
// # A lock can be lost
//
// A holder that is cut off from the cluster loses its lock when its lease runs
// out. [Lock.Context] ends before that, by this process's own clock, so do all
// guarded work under that context. A process can also be paused between
// looking at the context and writing. Only the resource can stop that write:
// send it [Lock.Token], and have it refuse older tokens, as package fencing
// does.
//
// # Errors
//
// Tell errors apart with [errors.Is] and this package's Err values. Where the
// cluster refused, or could not be reached, [errors.As] also finds an
// [api.Error] with the details, such as the holders of a busy lock.
//
// # How it works
//
// By default every lock is a claim in one session, so one renewal keeps them
// all. The client counts each lease on its own clock, from the moment that it
// sent the request, less a margin. The cluster counts from a later moment, so
// the holder stops first, with no need to hear from the cluster.
//
// Every call that changes something carries a random id, and the cluster
// applies an id once. So the client can retry any call on any node, and
// failover is simple: close the connections, and send the open calls again. A
// caller that gives up releases its id, which ends the claim if it exists and
// blocks it if it has yet to arrive.
//
// Calls that are ready at the same moment share one request. Renewals use a
// separate connection, so that no backlog of calls can delay them. While a call
// is unanswered, the client probes the node, because a frozen node closes no
// connection.
//
// An endpoint may be a proxy, and may stand for several nodes, even of the wrong
// cluster. So the endpoints first vote on the cluster's id, which each request
// then names. A late call is sent again on a fresh connection, while the first
// attempt stays open. Calls that wait share a request only where replies are
// known not to be buffered.
//
// # Tests
//
// Package pickettest starts a real node inside a test.
package client
