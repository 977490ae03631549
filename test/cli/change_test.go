//go:build linux

package cli_test

import (
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
)

func TestReenteredLockIsOneHolder(t *testing.T) {
	h := newHost(t, 1)
	session := must.Get(h.node.OpenSession(t.Context(), api.SessionRequest{TTLMs: new(int64(3_600_000))}))
	// More entries than a page of locks lists.
	for i := range 12 {
		mode := api.Exclusive
		if i == 1 {
			mode = api.Shared
		}
		must.Get(h.node.Acquire(t.Context(), api.AcquireRequest{Lock: "a", Session: session.ID, Owner: "t1", Mode: mode}))
	}
	for _, owner := range []string{"t1", "t1", "t2"} {
		must.Get(h.node.Acquire(t.Context(), api.AcquireRequest{Lock: "b", Session: session.ID, Owner: owner, Mode: api.Shared}))
	}
	output := strings.Join(strings.Fields(h.run(0, "picket show a; picket show b; picket locks")), " ")
	for _, want := range []string{"holds x12 exclusive ", "holds x2 shared ", "holds shared ", " a exclusive 1 0 ", " b shared 2 0 "} {
		h.wantIn(output, want)
	}
	if rows := strings.Count(output, "holds"); rows != 3 {
		t.Errorf("%d rows of holders, want 3:\n%s", rows, output)
	}
	h.wantIn(h.run(0, "picket show a --json"), `"holder_count":12`)
}

func TestAttachedRunNamesTheMaximumHold(t *testing.T) {
	h := newHost(t, 1)
	h.wantIn(h.run(76, `claim=$(picket acquire --ttl 1h --max-hold 4s job) && eval "$claim" && picket run --json --attach "$PICKET_ID" -- sleep 600`), `"reason":"max_hold"`)
}
