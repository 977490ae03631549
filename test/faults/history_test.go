package faults

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
)

// never is the time, and nowhere the position, of what did not happen.
const (
	never   = time.Duration(math.MaxInt64)
	nowhere = math.MaxInt
)

// op is one attempt at one call. A repeat is an op of its own.
type op struct {
	Node     string        `json:"node"`
	Sent     time.Duration `json:"sent"`
	Received time.Duration `json:"received,omitzero"`
	Call     api.Call      `json:"call"`
	// Answer is nil if the outcome is unknown.
	Answer *api.Answer `json:"answer,omitzero"`
	// Redis marks a Redis command, which is recorded as the call that it amounts to.
	Redis bool `json:"redis,omitzero"`
}

// refusal returns the code of an answered op, or "" if it succeeded.
func (o *op) refusal() api.Code { return codeOf(o.Answer) }

func codeOf(answer *api.Answer) api.Code {
	if answer.Error == nil {
		return ""
	}
	return answer.Error.Code
}

// sighting is one of the cluster's events, and when the test first saw it.
type sighting struct {
	Seen  time.Duration `json:"seen"`
	Event api.Event     `json:"event"`
}

// hold is a span in which a caller was entitled to believe that it held a lock.
type hold struct {
	Lock    string        `json:"lock"`
	Token   uint64        `json:"token"`
	Shared  bool          `json:"shared,omitzero"`
	Limit   int64         `json:"limit,omitzero"`
	Permits int64         `json:"permits"`
	From    time.Duration `json:"from"`
	To      time.Duration `json:"to"`
}

// history is what a round's callers saw, on one monotonic clock. The checkers
// read its fields once every caller has stopped.
type history struct {
	start time.Time
	// answered counts the definite answers to native calls, and redisAnswered the
	// pipelines that were applied.
	answered, redisAnswered atomic.Int64
	// switched is when an upgrade had brought every node to format 2.
	switched time.Duration

	mu     sync.Mutex
	ops    []*op
	events []sighting
	// handles are the spans in which a lock of the Go client had a live context.
	handles []hold
	// counts are the commands on Redis counters, each connection's in its order.
	counts []count
}

func newHistory() *history { return &history{start: time.Now()} }

func (h *history) now() time.Duration { return time.Since(h.start) }

// begin records calls that are about to be sent.
func (h *history) begin(node string, calls []api.Call) []*op {
	ops, now := make([]*op, len(calls)), h.now()
	for i, call := range calls {
		ops[i] = &op{Node: node, Sent: now, Call: call}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, ops...)
	return ops
}

// finish records an answer, unless it leaves the outcome open.
func (h *history) finish(o *op, answer *api.Answer) {
	if definite(answer) {
		received := h.now()
		h.mu.Lock()
		defer h.mu.Unlock()
		o.Received, o.Answer = received, answer
		h.answered.Add(1)
	}
}

// add records a call that is over.
func (h *history) add(o *op) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, o)
}

// revokeSent reports whether a revoke on a lock has been sent since a time.
func (h *history) revokeSent(lock string, since time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.ops, func(o *op) bool { return o.Call.Revoke != nil && o.Call.Revoke.Lock == lock && o.Sent >= since })
}

func (h *history) addCounts(counts []count) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts = append(h.counts, counts...)
}

func (h *history) addHandle(span hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handles = append(h.handles, span)
}

func (h *history) addEvents(events []api.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, e := range events {
		h.events = append(h.events, sighting{h.now(), e})
	}
}

func (h *history) eventCount() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.events)
}

func definite(answer *api.Answer) bool {
	code := codeOf(answer)
	return code != api.CodeOutcomeUnknown && code != api.CodeUnavailable && code != api.CodeOverloaded
}

// violation is a broken promise, with the name of the checker that found it.
type violation struct{ checker, detail string }

func (v *violation) Error() string { return "violation [" + v.checker + "]: " + v.detail }

func violated(checker, format string, args ...any) error {
	return &violation{checker, fmt.Sprintf(format, args...)}
}

// checkersIn returns the checkers whose violations a text reports.
func checkersIn(text string) (names []string) {
	for _, match := range regexp.MustCompile(`violation \[(\w+)\]`).FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
