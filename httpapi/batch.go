package httpapi

import (
	"bytes"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/service"
)

// keepAliveInterval is the longest silence in a batch's reply.
const keepAliveInterval = time.Second

func (s *Server) batch(r *request) *api.Error {
	body, err := s.readBody(r)
	if err != nil {
		return err
	}
	if err := s.reserveBatch(r, body); err != nil {
		return err
	}
	if err := s.turnToDecode(r, body); err != nil {
		return err
	}
	calls, refused, err := decodeBatch(body)
	r.caller.EndTurn()
	if err != nil {
		return err
	}
	refused = s.admitWaits(r, calls, refused)
	setStreamType(r.w, "application/x-ndjson")
	lines := &answerLines{server: s, to: r, unanswered: len(calls)}
	defer lines.close()
	// A follower takes the reply's first byte to mean that the leader has
	// accepted its waits, and it sends keep-alives to its own caller.
	if !r.caller.Forwarded {
		lines.startKeepAlive()
	}
	if refused == nil {
		s.service.Execute(r.Context(), &r.caller, calls, lines)
		return nil
	}
	var admitted []api.Call
	rest := reindexed{Sink: lines}
	for i, c := range calls {
		if err := refused[i]; err != nil {
			kind, _ := service.KindOf(&c)
			s.service.Count(&r.caller, kind, err)
			lines.Add(&api.Answer{Index: i, Error: err})
		} else {
			admitted, rest.indexes = append(admitted, c), append(rest.indexes, i)
		}
	}
	s.service.Execute(r.Context(), &r.caller, admitted, rest)
	return nil
}

// admitWaits adds a batch's waiting calls to refused if there is no memory for the
// batch to wait. Its other calls go ahead.
func (s *Server) admitWaits(r *request, calls []api.Call, refused map[int]*api.Error) map[int]*api.Error {
	var err *api.Error
	for i := range calls {
		if refused[i] != nil || !service.AsksToWait(&calls[i]) {
			continue
		}
		if err == nil {
			if err = s.reserveWait(r); err == nil {
				break
			}
		}
		if refused == nil {
			refused = map[int]*api.Error{}
		}
		refused[i] = err
	}
	return refused
}

// decodeBatch returns the calls and, by index, the errors of those that have a
// bad value. A client may put several threads' calls in one batch, so a bad
// value must fail its own call alone. A fault in the batch's shape, such as an
// unknown field, is the sender's own and refuses the whole batch.
func decodeBatch(body []byte) (calls []api.Call, malformed map[int]*api.Error, err *api.Error) {
	var batch api.Batch
	if decodeJSON(body, &batch) != nil {
		if batch.Calls, malformed, err = decodeEachCall(body); err != nil {
			return nil, nil, err
		}
	}
	if len(batch.Calls) == 0 {
		return nil, nil, service.Invalid("calls", fmt.Sprintf("must list 1 to %d calls", api.MaxBatchCalls))
	}
	for i := range batch.Calls {
		if _, count := service.KindOf(&batch.Calls[i]); count != 1 {
			return nil, nil, service.Invalid("calls", fmt.Sprintf(`must each name one call, as in {"release":{"id":"…"}}, but number %d names %d`, i, count))
		}
	}
	return batch.Calls, malformed, nil
}

// decodeEachCall is the slow path: it splits the batch, and then decodes each call.
func decodeEachCall(body []byte) ([]api.Call, map[int]*api.Error, *api.Error) {
	var batch struct {
		Calls []jsontext.Value `json:"calls"`
	}
	if err := decodeJSON(body, &batch, jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, nil, err
	}
	calls, malformed := make([]api.Call, len(batch.Calls)), map[int]*api.Error{}
	for i, text := range batch.Calls {
		if text.Kind() != '{' {
			return nil, nil, wrongKind("calls", "a list of objects", text.Kind())
		}
		if malformed[i] = decodeJSON(text, &calls[i]); malformed[i] != nil && isUnknownField(malformed[i]) {
			return nil, nil, malformed[i]
		}
	}
	return calls, malformed, nil
}

// reindexed is the Sink for a part of a batch.
type reindexed struct {
	service.Sink
	indexes []int // in the whole batch
}

func (r reindexed) Add(a *api.Answer) {
	a.Index = r.indexes[a.Index]
	r.Sink.Add(a)
}

// answerLines is the service.Sink of a batch. It writes one answer a line, and
// those that are ready together in one write.
//
// While calls wait it also writes a space each second, which JSON reads as part
// of the next line. That keeps a proxy's idle timeout from cutting the wait, and
// lets a client tell a long wait from a frozen node.
type answerLines struct {
	server *Server
	to     *request

	mu         sync.Mutex // the keep-alive timer writes from its own goroutine
	pending    bytes.Buffer
	unanswered int
	keepAlive  *time.Timer // nil for none
}

func (l *answerLines) startKeepAlive() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keepAlive = time.AfterFunc(keepAliveInterval, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		// With no call unanswered, the handler may have returned.
		if l.unanswered > 0 {
			l.pending.WriteByte(' ')
			l.flushLocked()
		}
	})
}

func (l *answerLines) Add(a *api.Answer) {
	const maxPending = 64 << 10
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unanswered--
	before := l.pending.Len()
	_ = newEncoder(&l.pending).Encode(a) // cannot fail for these types
	if l.pending.Len()-before > freeReply {
		reserved, instead := l.server.reserveAnswer(l.to, a, l.pending.Len())
		if instead == nil {
			l.server.setClusterHeaders(l.to.w)
			l.to.writeReserved(&l.pending, &reserved)
			return
		}
		l.pending = *bytes.NewBuffer(bytes.Clone(l.pending.Bytes()[:before]))
		_ = newEncoder(&l.pending).Encode(instead) // likewise
	}
	if l.pending.Len() > maxPending {
		l.flushLocked()
	}
}

func (l *answerLines) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending.Len() > 0 {
		l.flushLocked()
	}
}

// Acknowledge sends the reply's headers, even with no answer to follow them yet.
func (l *answerLines) Acknowledge() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushLocked()
}

// close writes the last answers. They need no flush, since the reply ends.
func (l *answerLines) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unanswered = 0
	if l.keepAlive != nil {
		l.keepAlive.Stop()
	}
	l.writeLocked()
}

func (l *answerLines) flushLocked() {
	l.writeLocked()
	_ = http.NewResponseController(l.to.w).Flush() // a failure cancels the request's context
	if l.keepAlive != nil {
		l.keepAlive.Reset(keepAliveInterval)
	}
}

func (l *answerLines) writeLocked() {
	l.server.setClusterHeaders(l.to.w)
	l.to.caller.EndTurn()
	l.to.setWriteDeadline()
	_, _ = l.pending.WriteTo(l.to.w) // a failure cancels the request's context
	l.pending.Reset()
}
