package test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// everyKindSurvives leaves each kind of lock in mid-use, has something happen,
// and checks that the state is the same and that each kind works on.
func everyKindSurvives(t *testing.T, c *testcluster.Cluster, happen func(user)) {
	u := newUser(t, c.Nodes...)
	session := u.session(long)
	var finishes []func()
	for name, begin := range lockKinds {
		kind := u
		kind.prefix += name + "/"
		finishes = append(finishes, begin(kind, session))
	}
	before := u.picture(session)
	happen(u)
	if diff := cmp.Diff(before, u.picture(session), sameDeadline); diff != "" {
		t.Fatalf("the state changed (-before +after):\n%s", diff)
	}
	for _, finish := range finishes {
		finish()
	}
}

type picture struct {
	Locks   []api.LockView
	Session api.SessionView
	Events  []api.Event
}

// picture gives each lease as its distance from the end of the session's,
// which the passing of time leaves alone. Waits are left out: a request that is
// sent again extends its wait.
func (u user) picture(session string) picture {
	u.t.Helper()
	page, err := ask(u, func(ctx context.Context, c *testcluster.Caller) (api.LockPage, error) { return c.Locks(ctx, u.prefix) })
	u.ok(err)
	view, err := ask(u, func(ctx context.Context, c *testcluster.Caller) (api.SessionView, error) {
		return c.Session(ctx, session)
	})
	u.ok(err)
	view.LeaseMs = 0
	reference := u.prefix + "shared/a" // its holders are in the session
	var sessionLease int64
	for _, l := range page.Locks {
		if l.Name == reference {
			sessionLease = l.Holders[0].LeaseMs
		}
	}
	for _, l := range page.Locks {
		for i := range l.Holders {
			l.Holders[i].LeaseMs -= sessionLease
		}
		for i := range l.Waiters {
			l.Waiters[i].WaitMs = 0
		}
	}
	return picture{page.Locks, view, u.history()}
}

// sameDeadline allows for rounding to whole milliseconds.
var sameDeadline = cmp.FilterPath(
	func(p cmp.Path) bool { return p.Last().String() == ".LeaseMs" },
	cmp.Comparer(func(a, b int64) bool { return max(a-b, b-a) <= 1 }),
)

func TestEveryKindSurvives(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{})
	t.Run("ChangeOfLeader", func(t *testing.T) {
		everyKindSurvives(t, c, func(user) { c.Leader().Kill() })
	})
	t.Run("KillOfAllNodes", func(t *testing.T) {
		everyKindSurvives(t, c, func(user) {
			for _, n := range c.Nodes {
				n.Kill()
			}
			for _, n := range c.Nodes {
				n.Start()
			}
		})
	})
}

// TestSnapshotDropsAField wipes a node, which is then sent a snapshot, and
// makes it the leader.
func TestSnapshotDropsAField(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Config{Flags: []string{"--snapshot-entries", "16"}})
	everyKindSurvives(t, c, func(u user) {
		status, err := c.Leader().Status(t.Context())
		u.ok(err)
		rebuilt := c.Follower()
		testcluster.Eventually(t, "snapshots of all that", func(context.Context) error {
			u.view("traffic") // each read adds an entry to the log
			for _, n := range c.Others(rebuilt) {
				if index := latestSnapshot(t, n); index < status.AppliedIndex {
					return fmt.Errorf("that of %s ends at entry %d of %d", n.Name, index, status.AppliedIndex)
				}
			}
			return nil
		})
		rebuilt.Wipe()
		rebuilt.Start()
		if rebuilt.WaitReady(); latestSnapshot(t, rebuilt) < status.AppliedIndex {
			t.Fatalf("%s caught up without a snapshot", rebuilt.Name)
		}
		testcluster.Eventually(t, rebuilt.Name+" to lead", func(ctx context.Context) error {
			if c.Leader() == rebuilt {
				return nil
			}
			err := c.Leader().Do(ctx, http.MethodPost, "/v1/leader", api.MemberRequest{Name: rebuilt.Name}, nil)
			return fmt.Errorf("asked it to: %w", err)
		})
	})
}

// latestSnapshot returns the last log entry in a node's finished snapshots,
// whose folders are named TERM-INDEX-TIME.
func latestSnapshot(t *testing.T, n *testcluster.Node) (latest uint64) {
	folders, err := os.ReadDir(filepath.Join(n.DataDir, "snapshots"))
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range folders {
		var term, index uint64
		if _, err := fmt.Sscanf(folder.Name(), "%d-%d-", &term, &index); err == nil && filepath.Ext(folder.Name()) != ".tmp" {
			latest = max(latest, index)
		}
	}
	return latest
}
