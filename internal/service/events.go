package service

import (
	"context"
	"iter"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
)

const (
	// streamPage is the most events that a stream buffers. A reader that falls
	// behind continues from the shared history, until that has moved past it.
	streamPage = 256
	// A page ends early once it has this much text.
	pageBytes       = 1 << 20
	streamPageBytes = 64 << 10
	// streamCheck is how often an idle stream checks its key and its node, and
	// sends a keep-alive.
	streamCheck = time.Second
)

// EventSink takes an event stream. A method returns false if the reader has
// gone, which ends the stream.
type EventSink interface {
	// Start is called once, when the stream has been accepted.
	Start(after uint64) bool
	Events([]api.Event) bool
	// KeepAlive says that the reader has had every event up to a revision.
	KeepAlive(after uint64) bool
}

// Stream sends the events that the caller may see, until ctx is cancelled. It
// returns why it refused or ended the stream, or nil if a send failed.
func (s *Service) Stream(ctx context.Context, caller *Caller, query api.EventsRequest, sink EventSink) *api.Error {
	if caller.key == nil {
		return notAuthenticated()
	}
	waits := waitSlots{service: s, caller: caller}
	if err := waits.acquire(); err != nil {
		return err
	}
	defer waits.release()

	// The leader checks the query and says which revision is the latest. From
	// there on this node can serve the stream, since all have the same history.
	query.Limit = new(int64(1))
	first := s.ExecuteOne(ctx, caller, api.Call{Events: &query})
	if first.Error != nil {
		return first.Error
	}
	after := valueOr(query.After, first.Events.Revision)
	if !sink.Start(after) {
		return nil
	}
	ctx, cancel := cancelWith(ctx, s.accepting)
	defer cancel()
	return s.followHistory(ctx, caller, query.Prefix, after, sink)
}

func (s *Service) followHistory(ctx context.Context, caller *Caller, prefix string, after uint64, sink EventSink) *api.Error {
	ticker := time.NewTicker(streamCheck)
	defer ticker.Stop()
	key := caller.key
	sub := s.events.subscribe(visiblePrefixes(key, prefix))
	defer func() { s.events.unsubscribe(sub) }()
	for lastReady, keepAlive := time.Now(), false; ctx.Err() == nil; {
		// A key that is removed or narrowed must lose its open streams too.
		if err := s.Authenticate(caller); err != nil {
			return err
		}
		if caller.key != key {
			old := sub
			key, sub = caller.key, s.events.subscribe(visiblePrefixes(caller.key, prefix))
			s.events.unsubscribe(old)
		}
		var unread bool
		if after, unread = s.events.skip(sub, after); unread {
			if !caller.TakeTurn(ctx, nil) {
				break
			}
			page, err := readEvents(s.node, key, prefix, after, streamPage, streamPageBytes)
			gone := err == nil && len(page.Events) > 0 && !sink.Events(page.Events)
			if caller.EndTurn(); err != nil || gone {
				return err
			}
			after = page.Next
			continue
		}
		if keepAlive && !sink.KeepAlive(after) {
			return nil
		}
		keepAlive = false
		select {
		case <-sub.wake:
		case <-ctx.Done():
		case <-ticker.C:
			if s.node.Ready() {
				lastReady = time.Now()
			} else if time.Since(lastReady) > noLeaderTimeout {
				return Refusal(api.CodeUnavailable, "this node has lost touch with the leader; resume on another, after revision %d", after)
			}
			keepAlive = true
		}
	}
	return Refusal(api.CodeUnavailable, "this node is stopping; resume on another, after revision %d", after)
}

// readEventPage is the read of the events call.
func readEventPage(state State, key *keys.Key, c *api.Call) *api.Answer {
	r := c.Events
	after := valueOr(r.After, 0)
	page, err := readEvents(state, key, r.Prefix, after, pageSize(r.Limit), pageBytes)
	if err == nil && after > page.Revision {
		return &api.Answer{Error: Refusal(api.CodeTooOld, "after is %d, but the latest revision is %d: it comes from another cluster; start again without it", after, page.Revision)}
	}
	return &api.Answer{Events: page, Error: err}
}

// readEvents returns a page of this node's history. It locks the state only
// to get the iterator.
func readEvents(state State, key *keys.Key, prefix string, after uint64, limit, maxBytes int) (*api.EventPage, *api.Error) {
	page := &api.EventPage{Events: []api.Event{}, Next: after}
	var events iter.Seq[api.Event]
	var complete bool
	state.Read(func(s *fsm.State) {
		events, complete = s.Events(after)
		page.Revision, page.Begins = s.Revision(), s.HistoryStart()
	})
	if !complete && after > 0 {
		return nil, Refusal(api.CodeTooOld, "the history no longer reaches back to revision %d: it begins at revision %d, at %s; read the locks afresh, and go on from the present",
			after, page.Begins.Revision, page.Begins.Time.Format(time.RFC3339))
	}
	for e := range events {
		if len(page.Events) == limit || maxBytes <= 0 {
			break
		}
		page.Next = e.Revision
		if visibleEvent(key, prefix, &e) {
			page.Events = append(page.Events, e)
			maxBytes -= len(e.Label) + len(e.Owner)
			for _, name := range e.Locks {
				maxBytes -= len(name)
			}
		}
	}
	return page, nil
}
