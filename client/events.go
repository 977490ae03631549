package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"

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
	type cursor struct{ after, end uint64 }
	return pages(cursor{after: after}, func(at cursor) ([]api.Event, cursor, bool, error) {
		answer, err := c.call(ctx, api.Call{Events: &api.EventsRequest{Prefix: prefix, After: &at.after, Limit: pageSize()}})
		if err != nil {
			return nil, at, false, err
		}
		// The end is fixed by the first page, or a busy cluster would have none.
		next := cursor{answer.Events.Next, cmp.Or(at.end, answer.Events.Revision)}
		return answer.Events.Events, next, next.after < next.end, nil
	})
}

// Watch is [Client.Events] that goes on to yield events as they happen. It
// moves between nodes without a gap or a repeat. It ends only with an error,
// such as that of ctx.
func (c *Client) Watch(ctx context.Context, prefix string, after uint64) iter.Seq2[api.Event, error] {
	return func(yield func(api.Event, error) bool) {
		if err := (&api.Call{Events: &api.EventsRequest{Prefix: prefix}}).Check(); err != nil {
			yield(api.Event{}, refused(err))
			return
		}
		w := watch{operation: c.operation(ctx, never), prefix: prefix, after: after, yield: yield}
		if err := w.retryRequest(w.stream); err != nil {
			yield(api.Event{}, err)
		}
	}
}

type watch struct {
	operation
	prefix string
	after  uint64
	yield  func(api.Event, error) bool
}

// stream reads events from one node. It returns nil if the caller has had enough.
func (w *watch) stream(ctx context.Context, l *link) error {
	query := url.Values{"prefix": {w.prefix}, "after": {strconv.FormatUint(w.after, 10)}}
	body, err := l.send(ctx, request{method: http.MethodGet, path: "/v1/events?" + query.Encode(), accept: "text/event-stream"})
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, api.MaxBodyBytes)
	var m message
	for lines.Scan() {
		if len(lines.Bytes()) > 0 {
			m.add(lines.Bytes())
			continue
		}
		if more, err := w.deliver(m); !more {
			return err
		}
		m = message{}
	}
	return l.explain(cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
}

func (w *watch) deliver(m message) (more bool, err error) {
	if m.kind == "error" {
		var reply api.ErrorReply
		if json.Unmarshal(m.data, &reply) != nil || reply.Error == nil {
			return false, errors.New("the stream of events ended with an unreadable error")
		}
		return false, reply.Error
	}
	if m.kind == "" && len(m.data) > 0 {
		var event api.Event
		if err := json.Unmarshal(m.data, &event); err != nil {
			return false, err
		}
		if !w.yield(event, nil) {
			return false, nil
		}
	}
	w.after = max(w.after, m.id)
	return true, nil
}

// message is one server-sent event.
type message struct {
	id   uint64
	kind string
	data []byte
}

func (m *message) add(line []byte) {
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(field) {
	case "id":
		m.id, _ = strconv.ParseUint(string(value), 10, 64) // zero moves nothing
	case "event":
		m.kind = string(value)
	case "data":
		m.data = append(m.data, value...)
	}
}
