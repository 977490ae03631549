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
	"time"

	"github.com/picketlock/picket/api"
)

const (
	// streamSilence ends a stream, on which a live node sends something each
	// second. Watch then reads a page every pollEvery, for pollFor.
	streamSilence = 3 * time.Second
	pollEvery     = 250 * time.Millisecond
	pollFor       = 30 * time.Second
)

var errStreamSilent = errors.New("the stream of events is silent")

// Watch is [Client.Events] that goes on to yield events as they happen. It
// moves between nodes without a gap or a repeat. It ends only with an error,
// such as that of ctx, or [ErrTooOld] if the client changes to another cluster.
func (c *Client) Watch(ctx context.Context, prefix string, after uint64) iter.Seq2[api.Event, error] {
	return func(yield func(api.Event, error) bool) {
		if err := (&api.Call{Events: &api.EventsRequest{Prefix: prefix, After: &after}}).Check(); err != nil {
			yield(api.Event{}, refused(err))
			return
		}
		w := watch{operation: c.operation(ctx, never), prefix: prefix, after: after, yield: yield}
		w.life = c.currentEpoch()
		for !w.stopped {
			err := w.retryRequest(w.stream)
			if errors.Is(err, errStreamSilent) {
				err = w.pollPages()
			}
			if err != nil {
				yield(api.Event{}, err)
				return
			}
		}
	}
}

type watch struct {
	operation
	prefix  string
	after   uint64
	yield   func(api.Event, error) bool
	stopped bool // the caller has had enough
}

// pollPages stands in for a silent stream for a while. That may be stuck in a
// frozen node behind a balancer, or in the buffer of a proxy.
func (w *watch) pollPages() error {
	for until := w.router.now() + pollFor; w.router.now() < until; {
		page, err := w.eventPage(w.prefix, w.after)
		if err != nil {
			return err
		}
		for _, event := range page.Events {
			if w.stopped = !w.yield(event, nil); w.stopped {
				return nil
			}
		}
		if w.after = page.Next; page.Next >= page.Revision {
			if err := w.await(nil, w.router.now()+pollEvery); !errors.Is(err, errTimeout) {
				return err
			}
		}
	}
	return nil
}

// stream reads events from one node. It returns nil if the caller has had enough.
func (w *watch) stream(ctx context.Context, l *link) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(streamSilence, func() { cancel(errStreamSilent) })
	defer silence.Stop()
	conn := l.connection(callTrack)
	err := w.readStream(ctx, l, silence)
	if err != nil && errors.Is(context.Cause(ctx), errStreamSilent) {
		conn.redial()
		return errStreamSilent
	}
	return err
}

// watchedReader runs a timer while it waits for bytes, and so not while the
// caller handles an event.
type watchedReader struct {
	io.Reader
	silence *time.Timer
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.silence.Reset(streamSilence)
	defer r.silence.Stop()
	return r.Reader.Read(p)
}

func (w *watch) readStream(ctx context.Context, l *link, silence *time.Timer) error {
	query := url.Values{"prefix": {w.prefix}, "after": {strconv.FormatUint(w.after, 10)}}
	body, err := l.send(ctx, request{method: http.MethodGet, path: "/v1/events?" + query.Encode(), accept: "text/event-stream"})
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(watchedReader{body, silence})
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
		if w.stopped = !w.yield(event, nil); w.stopped {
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
