//go:build linux

package cli_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestSessions(t *testing.T) {
	h := newHost(t, 1)
	h.wantIn(h.run(0, "picket sessions --json"), `"sessions":[]`)
	session, err := h.node.OpenSession(t.Context(), api.SessionRequest{TTLMs: new(int64(3_600_000)), Label: "shop"})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := h.node.Acquire(t.Context(), api.AcquireRequest{Lock: "a", Session: session.ID, Owner: "thread 1"}); err != nil {
		t.Fatal(err)
	}
	output := strings.Join(strings.Fields(h.run(0, "picket sessions")), " ")
	h.wantIn(output, "ID KEY CLAIMS TTL LEFT SINCE LABEL "+session.ID+" - 1 1h0m0s ")
	h.wantIn(h.run(0, "picket sessions --json"), `"label":"shop"`)
	h.wantIn(h.run(0, "picket show a"), "shop (owner thread 1)")
}

func TestFollowEvents(t *testing.T) {
	h := newHost(t, 1)
	h.run(0, "picket run old -- true")
	all, fresh := h.start("exec picket events -f --after 0 --json"), h.start("exec picket events -f --prefix new")
	fresh.WaitLog("REVISION") // printed once it knows where the present is
	h.run(0, "picket run other -- true; picket run --label first new -- true")
	h.node.Restart()
	h.run(0, "picket run --label second new -- true")
	for follower, lines := range map[*testcluster.Process]int{all: 8, fresh: 1 + 4} {
		testcluster.Eventually(t, "each event once", func(context.Context) error {
			if log := follower.Log(); strings.Count(log, "\n") != lines || strings.Count(log, "second") != 2 {
				return errors.New(log)
			}
			return nil
		})
	}
}
