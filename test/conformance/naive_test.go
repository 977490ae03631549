package conformance

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// With one of these arguments the test program is a client that never renews.
const (
	fromSendArg  = "count-from-send"
	fromReplyArg = "count-from-reply"
)

// The two clients differ only in when they read the clock.
func TestSuiteFailsAClientThatCountsFromTheReply(t *testing.T) {
	cluster := testcluster.Start(t, testcluster.Config{Nodes: 1})
	for arg, want := range map[string]bool{fromSendArg: false, fromReplyArg: true} {
		t.Run(arg, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, cluster)
			s.driver = startDriver(t, []string{os.Args[0], arg})
			if overlaps := s.overlapsAfterLateGrant(); overlaps != want {
				t.Errorf("the case LateGrant found two holders: %t, want %t", overlaps, want)
			}
		})
	}
}

func serveNaiveDriver(in io.Reader, out io.Writer, fromReply bool) {
	var node testcluster.Caller
	var deadline time.Time
	for lines := json.NewDecoder(in); ; {
		var r request
		if lines.Decode(&r) != nil {
			return
		}
		answer := reply{N: r.N}
		switch r.Op {
		case "connect":
			node = testcluster.Caller{URL: r.Endpoints[0], HTTP: http.DefaultClient}
		case "lock":
			start := time.Now()
			grant, err := node.Acquire(context.Background(), api.AcquireRequest{Locks: r.Locks, TTLMs: &r.TTLMs})
			if err != nil {
				answer.Error = "other"
			}
			if fromReply {
				start = time.Now()
			}
			answer.Token, deadline = grant.Token, start.Add(ms(grant.LeaseMs)*9/10)
		case "held":
			answer.Held = time.Now().Before(deadline)
		}
		_ = json.NewEncoder(out).Encode(answer) // the suite has gone
	}
}
