package raft

import (
	"context"

	hraft "github.com/hashicorp/raft"
)

// await is future.Error with a way out, since a future can hang for ever.
func await(ctx context.Context, future hraft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// notify wakes the reader of a channel that has room for one.
func notify(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
