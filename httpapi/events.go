package httpapi

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/service"
)

func acceptsEventStream(r *request) bool {
	return strings.Contains(r.Header.Get("Accept"), "text/event-stream")
}

func (s *Server) streamEvents(r *request, query api.EventsRequest) *api.Error {
	if last := r.Header.Get("Last-Event-ID"); last != "" {
		after, err := strconv.ParseUint(last, 10, 63)
		if err != nil {
			return service.Invalid("Last-Event-ID", "must be an event's revision")
		}
		query.After = &after
	}
	out := &eventStream{server: s, to: r}
	err := s.service.Stream(r.Context(), &r.caller, query, out)
	if err == nil || !out.started {
		return err
	}
	out.message("event: error", api.ErrorReply{Error: err})
	out.send()
	return nil
}

// eventStream is a service.EventSink that writes server-sent events.
type eventStream struct {
	server  *Server
	to      *request
	started bool
	pending bytes.Buffer
}

// Start sends an id with no data. That is no event, but the reader can resume from it.
func (e *eventStream) Start(after uint64) bool {
	e.started = true
	setStreamType(e.to.w, "text/event-stream")
	fmt.Fprintf(&e.pending, "id: %d\n\n", after)
	return e.send()
}

func (e *eventStream) Events(events []api.Event) bool {
	for _, event := range events {
		e.message(fmt.Sprintf("id: %d", event.Revision), event)
	}
	if e.pending.Len() <= freeReply {
		return e.send()
	}
	reserved, ok := e.to.reserveReply(e.server.memory.reads, e.pending.Len())
	defer reserved.release()
	if !ok {
		e.pending = bytes.Buffer{}
		e.message("event: error", api.ErrorReply{Error: unreadReplies()})
	}
	sent := e.send()
	e.pending = bytes.Buffer{} // an idle stream keeps no large buffer
	return ok && sent
}

func (e *eventStream) KeepAlive(after uint64) bool {
	fmt.Fprintf(&e.pending, ": alive\nid: %d\n\n", after)
	return e.send()
}

func (e *eventStream) message(head string, data any) {
	e.pending.WriteString(head + "\ndata: ")
	_ = newEncoder(&e.pending).Encode(data) // one line, whatever the text in it
	e.pending.WriteString("\n")
}

// send reports whether the reader took what was pending in time.
func (e *eventStream) send() bool {
	e.to.caller.EndTurn()
	control := http.NewResponseController(e.to.w)
	if control.SetWriteDeadline(time.Now().Add(writeTimeout)) != nil {
		return false
	}
	_, err := e.pending.WriteTo(e.to.w)
	return err == nil && control.Flush() == nil
}
