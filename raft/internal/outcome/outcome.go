// Package outcome tells apart the three ways in which a change to the Raft log
// can end: applied, surely not applied, and unknown.
//
// Only a change that was surely not applied may be reported as having done
// nothing. Any other may still commit, under this leader or the next.
package outcome

import (
	"context"
	"errors"
	"slices"

	hraft "github.com/hashicorp/raft"
)

var (
	// ErrNotApplied says that this node does not lead, and nothing happened.
	ErrNotApplied = errors.New("this node does not lead")
	// ErrUnknown says that the command may have taken effect, or may yet.
	ErrUnknown = errors.New("the lead was lost before the outcome was known")
)

// notApplied lists the errors that hashicorp/raft returns only before it has
// appended an entry. ErrLeadershipLost and ErrRaftShutdown are not among them.
var notApplied = []error{hraft.ErrNotLeader, hraft.ErrEnqueueTimeout, hraft.ErrLeadershipTransferInProgress}

// Of translates a future's error to nil, ErrNotApplied or ErrUnknown.
func Of(err error) error {
	switch {
	case err == nil:
		return nil
	case slices.ContainsFunc(notApplied, func(known error) bool { return errors.Is(err, known) }):
		return ErrNotApplied
	}
	return ErrUnknown
}

// Await returns the future's error, or ctx's if that ends first. A future of
// hashicorp/raft can hang for ever, as when the node shuts down.
func Await(ctx context.Context, future hraft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
