//go:build slow

package test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// TestSlowReaderIsDropped reads one event in four until the history has moved
// on. Grants run ahead meanwhile, so they cannot be waiting for the reader; and
// its last message is too_old, so the node cannot have kept its events for it.
func TestSlowReaderIsDropped(t *testing.T) {
	n := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	u := newUser(t, n)
	s := u.stream("")
	var last uint64
	var dropped error
	read := func(count int) {
		for ; count > 0 && dropped == nil; count-- {
			var event api.Event
			if event, dropped = s.next(); dropped == nil && event.Revision != last+1 {
				t.Fatalf("event %d follows %d", event.Revision, last)
			}
			last = max(last, event.Revision)
		}
	}

	// The reader must lag by the history's 100,000 events, and all that the
	// sockets can hold.
	const events = 180_000
	for made := 0; made < events; made += 2 * api.MaxBatchCalls {
		session, batch := u.session(long), api.Batch{}
		for i := range api.MaxBatchCalls {
			batch.Calls = append(batch.Calls, api.Call{Acquire: new(u.claim(fmt.Sprintf("%0300d", i), "", terms{Session: session}))})
		}
		body, err := json.Marshal(batch)
		u.ok(err)
		if _, answers, err := n.Raw(t.Context(), http.MethodPost, "/v1/batch", body); bytes.Count(answers, []byte(`"token"`)) != api.MaxBatchCalls {
			t.Fatalf("after %d events a batch got %.300s, %v", made, answers, err)
		}
		u.ok(n.CloseSession(t.Context(), session))
		read(api.MaxBatchCalls / 2)
	}

	read(events - int(last))
	t.Logf("after %d of %d events: %v", last, events, u.refused(dropped, api.CodeTooOld).Message)
	if s.lines.Scan() {
		t.Errorf("after the last message came %q", s.lines.Text())
	}
	u.refused(u.do(func(ctx context.Context, c *testcluster.Caller) error {
		_, err := c.Events(ctx, "", last)
		return err
	}), api.CodeTooOld)
}
