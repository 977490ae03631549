//go:build linux

package proxies

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestThroughProxies(t *testing.T) {
	b := newTestbed(t, setups, false)
	b.inTurn(t, "ContendedLock", contendedLock)
	b.inTurn(t, "EventStream", eventStream)
	b.inTurn(t, "Status", func(t *testing.T, p *proxy) {
		if out, err := p.command(t, "status").CombinedOutput(); err != nil || !strings.Contains(string(out), "leader") {
			t.Errorf("picket status: %v\n%s", err, out)
		}
	})
	b.each(t, "Dashboard", func(t *testing.T, p *proxy) {
		for _, path := range []string{"/", "/ui", "/ui/"} {
			if status, body, err := p.Raw(t.Context(), http.MethodGet, path, nil); err != nil || status != http.StatusOK || !strings.Contains(string(body), "<html") {
				t.Errorf("GET %s: status %d, %v", path, status, err)
			}
		}
	})
	// One job needs three processes, so the slow tests cover the other setups.
	b.proxies = slices.DeleteFunc(b.proxies, func(p *proxy) bool {
		return !strings.HasSuffix(p.name, "-shipped") && !strings.HasSuffix(p.name, "-http")
	})
	b.survive(t, "KilledLeader", 1, "1m", killedLeader, 0)
}

// contendedLock hangs if a proxy keeps one caller's grant behind another caller's wait.
func contendedLock(t *testing.T, p *proxy) {
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	defer cancel()
	c := p.client(t)
	var inside atomic.Int32
	var lastToken atomic.Uint64
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 3 {
				err := c.Do(ctx, "contended/"+p.name, func(_ context.Context, token uint64) error {
					defer inside.Add(-1)
					if holders, last := inside.Add(1), lastToken.Swap(token); holders != 1 || token <= last {
						t.Errorf("%d holders, and token %d after %d", holders, token, last)
					}
					return nil
				})
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
}

// eventStream reads the stream as curl would. A buffering proxy would need
// thousands of bytes before it sent the first one.
func eventStream(t *testing.T, p *proxy) {
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
	defer cancel()
	lock := "stream/" + p.name + "/"
	request := must.Get(p.Request(ctx, http.MethodGet, "/v1/events?after=0&prefix="+lock, nil))
	request.Header.Set("Accept", "text/event-stream")
	reply, err := p.HTTP.Do(request)
	must.Do(t, err)
	defer reply.Body.Close()
	_, err = p.client(t).Lock(ctx, lock)
	must.Do(t, err)
	lines := bufio.NewScanner(reply.Body)
	for lines.Scan() {
		if strings.Contains(lines.Text(), `"granted"`) {
			return
		}
	}
	t.Errorf("the stream ended with status %d and no event: %v", reply.StatusCode, lines.Err())
}

// fault kills or freezes one node.
type fault struct {
	target func(*testcluster.Cluster) *testcluster.Node
	kills  bool
}

var killedLeader = fault{(*testcluster.Cluster).Leader, true}

// survive injects a fault under jobs that hold and wait through every proxy, and under
// an event stream. The jobs go on for as long as outlast says, and none may fail.
func (b *testbed) survive(t *testing.T, name string, locksEach int, ttl string, f fault, outlast time.Duration) {
	type pair struct {
		lock           string
		holder, waiter job
	}
	pairs, followers := map[*proxy][]pair{}, map[*proxy]*testcluster.Process{}
	for _, p := range b.proxies {
		prefix := name + "/" + p.name + "/"
		followers[p] = testcluster.Spawn(t, "events through "+p.name, p.command(t, "events", "-f", "--json", "--after", "0", "--prefix", prefix))
		for i := range locksEach {
			lock := prefix + string(rune('a'+i))
			holder := p.startJob(t, lock, "holder", "--ttl", ttl)
			holder.WaitLog("started")
			pairs[p] = append(pairs[p], pair{lock, holder, p.startJob(t, lock, "waiter", "--ttl", ttl)})
			p.awaitWaiters(t, lock, 1)
		}
	}
	for _, cluster := range b.clusters {
		if node := f.target(cluster); f.kills {
			node.Kill()
		} else {
			node.Pause()
		}
	}
	time.Sleep(outlast) // the fault's duration is the subject of the test
	b.each(t, name, func(t *testing.T, p *proxy) {
		want := 0
		for _, pair := range pairs[p] {
			pair.holder.finish(t)
			pair.waiter.finish(t)
			if p.shipped && f.kills {
				want += p.wantHistory(t, pair.lock, inOrder)
			} else {
				// The proxy can send a waiter to the failed node several times in a row, with a
				// timeout each time. After 5 s of that the waiter loses its place, and queues again.
				want += p.wantHistory(t, pair.lock, "granted holder, ended holder, granted waiter, ended waiter", "queued", "left")
			}
		}
		testcluster.Eventually(t, "each event once", func(context.Context) error {
			if log := followers[p].Log(); strings.Count(log, `"revision"`) != want {
				return errors.New(log)
			}
			return nil
		})
	})
	for _, follower := range followers {
		follower.Kill()
	}
}

// A waiter with its own lease loses its place after 5 s without an open request.
func TestWaitsOutlastTheIdleTimeout(t *testing.T) {
	newTestbed(t, setups, true).each(t, "Wait", func(t *testing.T, p *proxy) {
		ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
		defer cancel()
		lock, node := "wait/"+p.name+"/", p.cluster.Nodes[0]
		held := api.AcquireRequest{Lock: lock, ID: testcluster.NewID(), Label: "holder", TTLMs: new(time.Hour.Milliseconds())}
		testcluster.Eventually(t, "a grant", func(ctx context.Context) error {
			_, err := node.Acquire(ctx, held)
			return err
		})
		done, c := make(chan error, 1), p.client(t)
		go func() {
			done <- c.Do(ctx, lock, func(context.Context, uint64) error { return nil }, client.TTL(time.Minute), client.Label("waiter"))
		}()
		p.awaitWaiters(t, lock, 1)
		time.Sleep(6500 * time.Millisecond) // the wait's duration is the subject of the test
		testcluster.Eventually(t, "the release", func(ctx context.Context) error { return node.Release(ctx, held.ID) })
		must.Do(t, <-done)
		p.wantHistory(t, lock, inOrder)
	})
}
