package test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// stream reads server-sent events as a browser's EventSource does.
type stream struct {
	lines  *bufio.Scanner
	lastID string
}

// stream follows the user's locks from lastID or, if that is empty, from now.
func (u user) stream(lastID string) *stream {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), 10*testcluster.Patience)
	u.t.Cleanup(cancel)
	s := &stream{lastID: lastID}
	u.ok(u.do(func(_ context.Context, c *testcluster.Caller) error {
		request, err := c.Request(ctx, http.MethodGet, "/v1/events?prefix="+url.QueryEscape(u.prefix), nil)
		if err != nil {
			return err
		}
		request.Header.Set("Accept", "text/event-stream")
		request.Header.Set("Last-Event-ID", lastID)
		response, err := c.HTTP.Do(request)
		if err != nil {
			return err
		}
		u.t.Cleanup(func() { response.Body.Close() })
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("status %d", response.StatusCode)
		}
		s.lines = bufio.NewScanner(response.Body)
		return nil
	}))
	return s
}

// next returns the next event, the server's last message as an *api.Error, or
// another error if the stream ends without one.
func (s *stream) next() (api.Event, error) {
	fields := map[string]string{}
	for s.lines.Scan() {
		if name, value, _ := strings.Cut(s.lines.Text(), ": "); s.lines.Text() != "" {
			fields[name] = value
			continue
		}
		if id, ok := fields["id"]; ok {
			s.lastID = id
		}
		var message struct {
			api.Event
			api.ErrorReply
		}
		if fields["data"] == "" {
			continue
		}
		if err := json.Unmarshal([]byte(fields["data"]), &message); err != nil {
			return api.Event{}, err
		}
		if fields["event"] == "error" {
			return api.Event{}, message.Error
		}
		return message.Event, nil
	}
	return api.Event{}, fmt.Errorf("the stream ended with no last message: %w", s.lines.Err())
}

func TestEventsResumeOnAnotherNode(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	u, first := newUser(t, c.Nodes...), c.Leader()
	u.release(u.hold("a", "before the stream", terms{}))
	s, others := u.via(first).stream(""), u.via(c.Others(first)...)
	var streamed []api.Event
	read := func(count int) {
		for len(streamed) < count {
			event, err := s.next()
			if testcluster.Code(err) == api.CodeUnavailable { // a long election
				s = others.stream(s.lastID)
				continue
			}
			u.ok(err)
			streamed = append(streamed, event)
		}
	}

	a := u.hold("a", "A\n\ndata: not an event", terms{})
	b := others.queue("a", "B", terms{Session: u.session(long)})
	elsewhere := u
	elsewhere.prefix = "elsewhere/"
	elsewhere.hold("a", "under another prefix", terms{})
	read(1) // and leave the second unread
	first.Kill()
	others.release(a)
	s = others.stream(s.lastID)
	others.revoke("a", others.granted(b, a).Token)
	read(5)

	var story []string
	for _, e := range streamed {
		story = append(story, strings.TrimSpace(fmt.Sprintf("%.1s %s %s", e.Label, e.Type, e.Reason)))
	}
	if got, want := strings.Join(story, ", "), "A granted, B queued, A ended released, B granted, B ended revoked"; got != want {
		t.Errorf("the stream told %q, want %q", got, want)
	}
	for _, n := range others.nodes {
		if diff := cmp.Diff(u.via(n).pagedHistory()[2:], streamed); diff != "" {
			t.Errorf("the stream differs from the pages of %s:\n%s", n.Name, diff)
		}
	}
}

// pagedHistory reads the history two events at a time.
func (u user) pagedHistory() (events []api.Event) {
	for after := uint64(0); ; {
		var page api.EventPage
		path := fmt.Sprintf("/v1/events?prefix=%s&after=%d&limit=2", url.QueryEscape(u.prefix), after)
		u.ok(u.do(func(ctx context.Context, c *testcluster.Caller) error {
			return c.Do(ctx, http.MethodGet, path, nil, &page)
		}))
		if events, after = append(events, page.Events...), page.Next; after == page.Revision {
			return events
		}
	}
}
