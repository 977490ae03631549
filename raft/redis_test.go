package raft

import (
	"bytes"
	"io"
	"slices"
	"testing"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/internal/testing/must"
)

// notedFront notes what a machine tells it.
type notedFront struct {
	redislog.Front
	told []string
}

func (f *notedFront) Restored() { f.told = append(f.told, "restored") }

func (*notedFront) HasSubscribers() bool { return true }

func (f *notedFront) Published(messages []keyspace.Message) {
	for _, m := range messages {
		f.told = append(f.told, m.Text)
	}
}

func TestTheFrontHearsOfMessagesAndOfSkippingThem(t *testing.T) {
	m, front := newMachine(func(err error) { t.Error(err) }, nil), new(notedFront)
	redisNode{&Node{machine: m}}.Attach(front)
	m.Apply(&hraft.Log{Term: 1, Data: (&fsm.Entry{Term: 1, Open: true, Format: 2, Budget: 1}).Encode()})

	entry := &fsm.Entry{Term: 1, Format: 2, Budget: 1}
	draft := m.state.Draft(entry)
	_, _ = draft.Once(keyspace.Caller{}, &keyspace.Batch{Conn: "c", Seq: 1}, func() []string {
		must.Do(t, draft.Atomically(func() error { return draft.Publish("channel", "hello") }))
		return nil
	})
	m.Apply(&hraft.Log{Term: 1, Data: entry.Encode()})

	stored := bytes.NewBuffer(make([]byte, 8)) // the applied index
	_, err := m.state.BeginSnapshot(&m.mu).WriteTo(stored)
	must.Do(t, err)
	must.Do(t, m.Restore(io.NopCloser(stored)))
	if want := []string{"hello", "restored"}; !slices.Equal(front.told, want) {
		t.Fatalf("the front was told %q, want %q", front.told, want)
	}
}
