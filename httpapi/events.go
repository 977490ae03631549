package httpapi

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/picketlock/picket/api"
)

const (
	// streamPage is all that a stream holds for its reader. One that falls
	// behind reads on in the shared history, until that has moved past it.
	streamPage = 256
	// streamCheck is how often a stream looks at its key and its node, and
	// shows a quiet reader that it is alive.
	streamCheck = time.Second
)

func (s *Server) events(r *request) *api.Error {
	var query api.EventsRequest
	if err := fromQuery(s, r, &query); err != nil {
		return err
	}
	if !strings.Contains(r.Header.Get("Accept"), "text/event-stream") {
		return s.serveCall(r, api.Call{Events: &query})
	}
	if last := r.Header.Get("Last-Event-ID"); last != "" {
		after, err := strconv.ParseUint(last, 10, 63)
		if err != nil {
			return invalid("Last-Event-ID", "must be an event's revision")
		}
		query.After = &after
	}
	waits := s.waitSlots(r)
	if err := waits.acquire(); err != nil {
		return err
	}
	defer waits.release()

	// The leader checks the query and says what the present is. From there on
	// any node can serve the stream, since all have the same history.
	query.Limit = new(int64(1))
	start := s.executeOne(r, api.Call{Events: &query})
	if start.Error != nil {
		return start.Error
	}
	setContentType(r.w, "text/event-stream")
	out := &eventStream{r: r}
	if err := s.stream(out, query.Prefix, valueOr(query.After, start.Events.Revision)); err != nil {
		out.message("event: error", api.ErrorReply{Error: err})
		out.send()
	}
	return nil
}

// stream returns why it dropped the reader, or nil if the reader went away.
func (s *Server) stream(out *eventStream, prefix string, after uint64) *api.Error {
	ctx, cancel := context.WithCancel(out.r.Context())
	defer cancel()
	defer context.AfterFunc(s.serving, cancel)()
	ticker := time.NewTicker(streamCheck)
	defer ticker.Stop()
	// An id alone is no event, but gives the reader a place to resume from.
	fmt.Fprintf(&out.pending, "id: %d\n\n", after)

	for ready := time.Now(); ctx.Err() == nil; {
		key, err := s.authenticate(out.r.Request)
		if err != nil {
			return err
		}
		page, more, err := s.readEvents(key, prefix, after, streamPage)
		if err != nil {
			return err
		}
		for _, e := range page.Events {
			out.message(fmt.Sprintf("id: %d", e.Revision), e)
		}
		if !out.send() {
			return nil
		}
		if after = page.Next; after < page.Revision {
			continue
		}
		select {
		case <-more:
		case <-ctx.Done():
		case <-ticker.C:
			if s.node.Ready() {
				ready = time.Now()
			} else if time.Since(ready) > noLeaderTimeout {
				return refusal(api.CodeUnavailable, "this node has lost touch with the leader; resume on another, after revision %d", after)
			}
			fmt.Fprintf(&out.pending, ": alive\nid: %d\n\n", after)
		}
	}
	return refusal(api.CodeUnavailable, "this node is stopping; resume on another, after revision %d", after)
}

// eventStream writes server-sent events.
type eventStream struct {
	r       *request
	pending bytes.Buffer
}

func (e *eventStream) message(head string, data any) {
	e.pending.WriteString(head + "\ndata: ")
	_ = newEncoder(&e.pending).Encode(data) // one line, whatever the text in it
	e.pending.WriteString("\n")
}

// send reports whether the reader took what was pending in time.
func (e *eventStream) send() bool {
	if e.pending.Len() == 0 {
		return true
	}
	control := http.NewResponseController(e.r.w)
	if control.SetWriteDeadline(time.Now().Add(writeTimeout)) != nil {
		return false
	}
	_, err := e.pending.WriteTo(e.r.w)
	return err == nil && control.Flush() == nil
}
