package client_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
)

// follow reads an endless iterator into a channel, until the test ends.
func follow[T any](t *testing.T, open func(context.Context) iter.Seq2[T, error]) <-chan T {
	items, stopped := make(chan T, 1000), make(chan struct{})
	go func() {
		defer close(stopped)
		for item, err := range open(t.Context()) {
			if err == nil {
				items <- item
			} else if t.Context().Err() == nil {
				t.Error(err)
			}
		}
	}()
	t.Cleanup(func() { <-stopped })
	return items
}

func TestListsSpanPages(t *testing.T) {
	c, prefix := connect(t, client.Config{}), lockName(t)+" &?%/"
	var want []string
	var all errgroup.Group
	for i := range api.MaxPageSize + 5 {
		name := fmt.Sprintf("%s%04d", prefix, i)
		want = append(want, name)
		all.Go(func() error { _, err := c.TryLock(t.Context(), name); return err })
	}
	must.Do(t, all.Wait())

	var listed, history, watched []string
	for view, err := range c.Locks(t.Context(), prefix) {
		must.Do(t, err)
		listed = append(listed, view.Name)
	}
	for event, err := range c.Events(t.Context(), prefix, 0) {
		must.Do(t, err)
		history = append(history, event.Locks[0])
	}
	for event, err := range c.Watch(t.Context(), prefix, 0) {
		must.Do(t, err)
		if watched = append(watched, event.Locks[0]); len(watched) == len(want) {
			break
		}
	}
	if !slices.Equal(listed, want) || !slices.Equal(history, watched) || !slices.Equal(slices.Sorted(slices.Values(history)), want) {
		t.Errorf("of %d locks, %d were listed, %d in the history and %d watched", len(want), len(listed), len(history), len(watched))
	}
}

func TestWatchResumesWithoutGapOrRepeat(t *testing.T) {
	wire, name := newWire(t, endpoints[0]), lockName(t)
	watcher, c := connect(t, client.Config{Endpoints: []string{wire.address}}), connect(t, client.Config{Label: "the admin"})
	must.Do(t, mustLock(t, c, name).Unlock(t.Context())) // before the watch
	revision, err := watcher.Revision(t.Context())
	must.Do(t, err)
	events := follow(t, func(ctx context.Context) iter.Seq2[api.Event, error] { return watcher.Watch(ctx, name, revision) })
	for range 3 {
		lock := mustLock(t, c, name)
		if event := receive(t, "a grant", events); event.Type != api.EventGranted || event.Token != lock.Token() {
			t.Fatalf("got %+v, want the grant of %d", event, lock.Token())
		}
		wire.silent.Store(true)
		must.Do(t, c.Revoke(t.Context(), name, lock.Token(), "why"))
		wire.mend()
		if event := receive(t, "an end", events); event.Revocation == nil || *event.Revocation != (api.Revocation{Reason: "why", By: "the admin"}) {
			t.Fatalf("got %+v, want the revoke", event)
		}
	}
}

func TestRevisionOutsideTheHistoryIsTooOld(t *testing.T) {
	c := connect(t, client.Config{})
	const ofAnotherCluster = 1 << 50
	for name, events := range map[string]iter.Seq2[api.Event, error]{
		"Events": c.Events(t.Context(), "", ofAnotherCluster),
		"Watch":  c.Watch(t.Context(), "", ofAnotherCluster),
	} {
		var first error
		for _, first = range events {
			break
		}
		if !errors.Is(first, client.ErrTooOld) {
			t.Errorf("%s gave %v, want ErrTooOld", name, first)
		}
	}
}

func TestElection(t *testing.T) {
	c, name := connect(t, client.Config{}), lockName(t)
	leaders := follow(t, func(ctx context.Context) iter.Seq2[api.Holder, error] { return c.Observe(ctx, name) })
	observed := func(value string, token uint64) {
		t.Helper()
		now, err := c.Leader(t.Context(), name)
		must.Do(t, err)
		for _, got := range []api.Holder{receive(t, "a change of leader", leaders), now} {
			if got.Value != value || got.Token != token {
				t.Fatalf("the leader is %+v, want %q", got, value)
			}
		}
	}
	observed("", 0)
	first, err := c.Campaign(t.Context(), name, "a:80")
	must.Do(t, err)
	observed("a:80", first.Token())

	elected := make(chan *client.Leadership, 1)
	go func() {
		second, _ := c.Campaign(t.Context(), name, "b:80")
		elected <- second
	}()
	awaitCounts(t, c, name, 1, 1) // a change of the lock, but not of the leader
	must.Do(t, first.Resign(t.Context()))
	wantError(t, context.Cause(first.Context()), client.ErrUnlocked)
	second := receive(t, "the second term", elected)
	observed("b:80", second.Token())
	must.Do(t, second.Resign(t.Context()))
	observed("", 0)

	_, err = c.Campaign(t.Context(), name, "c:80", client.Shared())
	wantError(t, err, client.ErrInvalid)
}
