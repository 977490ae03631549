//go:build slow

package ops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// throughReleasedCommands takes locks with the last release's command line, and
// so with its Go client.
func throughReleasedCommands(t *testing.T, endpoints []string) locker {
	program, sh := testcluster.Released(t), shell{t: t, env: []string{"PICKET_ENDPOINTS=" + strings.Join(endpoints, ","), "PICKET_CONNECT_TIMEOUT=1m"}}
	run := func(args ...string) ([]byte, error) {
		out, err := sh.command(program, args...).Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			err = fmt.Errorf("%w: %s%s", err, out, exit.Stderr)
		}
		return out, err
	}
	return func(_ context.Context, name string) (uint64, func(context.Context) error, error) {
		var grant api.Grant
		out, err := run("acquire", "--json", "--ttl", "10m", "--wait", "1m", name)
		if err == nil {
			err = json.Unmarshal(out, &grant)
		}
		return grant.Token, func(context.Context) error {
			_, err := run("release", grant.ID)
			return err
		}, err
	}
}

// carried is what must outlast an upgrade: a holder, its queue, an ended id,
// and their history.
type carried struct {
	held    api.Grant
	ended   api.AcquireRequest
	waiters []api.AcquireRequest
	history []api.Event
}

func writeCarried(t *testing.T, node *testcluster.Caller) *carried {
	c := &carried{held: acquire(t, node, longClaim("carried/held")), ended: longClaim("carried/ended")}
	check(t, node.Release(t.Context(), acquire(t, node, c.ended).ID))
	session := must(node.OpenSession(t.Context(), api.SessionRequest{TTLMs: new(hour)})).ID
	for i := range 2 {
		waiter := api.AcquireRequest{Lock: "carried/held", ID: testcluster.NewID(), Session: session, WaitMs: hour}
		go node.Acquire(t.Context(), waiter) //nolint:errcheck // a session's claim stays queued when its request ends
		waitQueue(t, node, waiter.Lock, i+1)
		c.waiters = append(c.waiters, waiter)
	}
	c.history = must(node.Events(t.Context(), "carried/", 0)).Events
	return c
}

func (c *carried) verify(t *testing.T, node *testcluster.Caller) {
	t.Helper()
	wantHeld(t, node, c.held)
	_, err := node.Acquire(t.Context(), c.ended)
	wantCode(t, "a repeat of the released claim", err, api.CodeEnded)
	if diff := cmp.Diff(c.history, must(node.Events(t.Context(), "carried/", 0)).Events); diff != "" || len(c.history) < 3 {
		t.Errorf("the history of %d events changed (-before +after):\n%s", len(c.history), diff)
	}
	holder := c.held
	for _, waiter := range c.waiters {
		check(t, node.Release(t.Context(), holder.ID))
		next, err := node.Renew(t.Context(), waiter.ID)
		if err != nil || next.Token <= holder.Token {
			t.Fatalf("the next waiter got token %d after %d (error %v)", next.Token, holder.Token, err)
		}
		holder = api.Grant{ID: waiter.ID, Token: next.Token}
	}
}

func wantSameStates(t *testing.T, c *testcluster.Cluster) {
	t.Helper()
	last := must(c.Leader().Status(t.Context())).AppliedIndex
	for _, n := range c.Nodes {
		waitMetric(t, n.Caller, "picket_applied_index", func(index float64) bool { return index >= float64(last) })
		if count := scrape(t, n.Caller).value("picket_state_mismatches_total"); count != 0 {
			t.Errorf("the state of %s differed from the leader's %v times", n.Name, count)
		}
	}
}
