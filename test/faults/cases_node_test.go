package faults

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/server"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// The program has no switch for a bad disk or a wrong clock, so these tests run
// their nodes in the test's own process.

func startInProcess(t *testing.T, each func(i int, config *server.Config)) (*server.Cluster, []*testcluster.Caller) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	defer cancel()
	cluster, err := server.StartCluster(ctx, server.ClusterConfig{Nodes: 3, Log: slog.New(slog.DiscardHandler), Each: each})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cluster.Close() })
	var callers []*testcluster.Caller
	for _, n := range cluster.Nodes {
		callers = append(callers, testcluster.NewCaller(t, n.Addr(), nil))
	}
	return cluster, callers
}

func leaderAmong(t *testing.T, callers []*testcluster.Caller) (leader int) {
	t.Helper()
	testcluster.Eventually(t, "a leader", func(ctx context.Context) error {
		leader = slices.IndexFunc(callers, func(c *testcluster.Caller) bool {
			status, err := c.Status(ctx)
			return err == nil && status.State == "leader" && status.Ready
		})
		if leader < 0 {
			return errors.New("there is none")
		}
		return nil
	})
	return leader
}

func TestHungOrFullDisk(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(ctx context.Context) error{
		"hung": func(ctx context.Context) error { <-ctx.Done(); return syscall.EIO },
		"full": func(context.Context) error { return syscall.ENOSPC },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var broken [3]atomic.Bool
			cluster, callers := startInProcess(t, func(i int, config *server.Config) {
				config.DiskFault = func() error {
					if broken[i].Load() {
						return write(t.Context())
					}
					return nil
				}
			})
			var grants []*api.Grant
			acquireSome := func(at []*testcluster.Caller) {
				for range 10 {
					grants = append(grants, mustGrant(t, at, claimOn(fmt.Sprint(len(grants)), time.Hour, 0)))
				}
			}
			acquireSome(callers)
			victim := leaderAmong(t, callers)
			others := slices.Delete(slices.Clone(callers), victim, victim+1)

			broken[victim].Store(true)
			acquireSome(others)
			select {
			case <-cluster.Nodes[victim].Done():
			case <-time.After(testcluster.Patience):
				t.Fatal("the node goes on without a disk")
			}
			if err := cluster.Nodes[victim].Err(); err == nil || name == "full" && !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
				t.Errorf("the node stopped with %v, which does not name the cause", err)
			}
			leaderAmong(t, others)
			for i, grant := range grants {
				a := insist(t, others, api.Call{Validate: &api.ValidateRequest{Lock: grant.Locks[0], Token: grant.Token}})
				if a.Error != nil || i > 0 && grant.Token <= grants[i-1].Token {
					t.Errorf("grant %d, with token %d, is lost or out of order: %v", i, grant.Token, a.Error)
				}
			}
		})
	}
}

func TestClockJump(t *testing.T) {
	t.Parallel()
	const ttl = time.Hour
	var offsets [3]atomic.Int64
	var names [3]string
	_, callers := startInProcess(t, func(i int, config *server.Config) {
		names[i] = config.Name
		config.Wall = func() time.Time { return time.Now().Round(0).Add(time.Duration(offsets[i].Load())) }
	})
	view := func(lock string) *api.LockView {
		return insist(t, callers, api.Call{Lock: &api.LockRequest{Name: lock}}).Lock
	}
	sent := time.Now()
	long := mustGrant(t, callers, claimOn("long", ttl, 0))
	left, lastToken := ttl, long.Token

	for i := range callers {
		for _, jump := range []time.Duration{5 * time.Hour, -7 * time.Hour} {
			lock := fmt.Sprint(i, jump)
			var briefSent time.Time
			var brief *api.Grant
			// On a slow machine so short a lease can be over before it is heard of.
			testcluster.Eventually(t, "a short lease", func(context.Context) error {
				briefSent = time.Now()
				answer := insist(t, callers, api.Call{Acquire: claimOn(lock, api.MinTTL, 0)})
				if brief = answer.Acquire; brief == nil {
					return answer.Error
				}
				return nil
			})
			offsets[i].Store(int64(jump))
			// A grant that shows the wrong time proves that this node led with it.
			testcluster.Eventually(t, names[i]+" to lead with its clock off", func(ctx context.Context) error {
				err := callers[i].Do(ctx, http.MethodPost, "/v1/leader", api.MemberRequest{Name: names[i]}, nil)
				stamped := mustGrant(t, callers, claimOn(testcluster.NewID(), ttl, 0))
				if since := view(stamped.Locks[0]).Holders[0].Since; (time.Until(since) - jump).Abs() > time.Hour {
					return errors.Join(err, fmt.Errorf("a grant is stamped %v", since))
				}
				return nil
			})

			next := mustGrant(t, callers, claimOn(lock, ttl, ttl))
			if early := millis(brief.LeaseMs) - time.Since(briefSent); early > 0 || next.Token <= lastToken {
				t.Errorf("after a jump of %v, token %d follows %d, with %v of a lease left", jump, next.Token, lastToken, early)
			}
			holders := view("long").Holders
			if len(holders) != 1 || millis(holders[0].LeaseMs) > left || millis(holders[0].LeaseMs+1) < ttl-time.Since(sent) {
				t.Fatalf("after a jump of %v, %v into a lease of %v: %+v", jump, time.Since(sent), ttl, holders)
			}
			left, lastToken = millis(holders[0].LeaseMs), next.Token
			offsets[i].Store(0)
		}
	}
}
