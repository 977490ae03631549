//go:build slow

package redislibs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// lease must outlast a holder's turn on a busy machine. It is also how long a
// lock stays taken after a fault has cost an acquire its reply.
const lease = 8 * time.Second

// program is a process that uses lock libraries as the package comment says.
type program struct {
	// name is also the name of its lock.
	name    string
	command []string
	// sentinel gives the program Sentinel settings in place of one address.
	sentinel bool
}

// run is a cluster with the Redis front on, and the programs that use it.
type run struct {
	t        *testing.T
	cluster  *testcluster.Cluster
	nodes    []string // the nodes' Redis addresses
	balancer string
	picket   *client.Client
	counters []*counter
	stops    []func()
}

func newRun(t *testing.T, config testcluster.Config) *run {
	config.Redis = true
	r := &run{t: t, cluster: testcluster.Start(t, config)}
	r.nodes = r.cluster.RedisAddresses()
	r.balancer = r.startBalancer()
	r.picket = must.Get(client.New(client.Config{Endpoints: r.cluster.Endpoints(), APIKey: config.Key, TTL: testcluster.Patience}))
	t.Cleanup(func() { r.stop(); _ = r.picket.Close() })
	return r
}

// startBalancer runs HAProxy as the manual configures it, and returns its address.
func (r *run) startBalancer() string {
	address := testcluster.Address(r.t)
	edits := []string{"127.0.0.1:6390", address}
	for i, node := range r.cluster.Nodes {
		_, port, _ := strings.Cut(node.Listen, ":")
		edits = append(edits, fmt.Sprintf("127.0.0.1:%d port %d", 6379+i, 7400+i), r.nodes[i]+" port "+port)
	}
	config := "global\n maxconn 1000\n nbthread 1\n" + strings.NewReplacer(edits...).Replace(examples(r.t, "haproxy")[0])
	file := filepath.Join(r.t.TempDir(), "haproxy.cfg")
	must.Do(r.t, os.WriteFile(file, []byte(config), 0o600))
	testcluster.Spawn(r.t, "haproxy", exec.Command(testcluster.Require(r.t, "haproxy", "apt-get install haproxy"), "-db", "-f", file))
	testcluster.Eventually(r.t, "HAProxy to listen", func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return address
}

// start runs a program, and a native caller on its lock.
func (r *run) start(p program) {
	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Env = append(testcluster.Environ(), "no_proxy=*", fmt.Sprint("LEASE_MS=", lease.Milliseconds()),
		"LOCK="+p.name, "COUNTER_URL="+r.startCounter(p.name, true))
	if p.sentinel {
		cmd.Env = append(cmd.Env, "REDIS_ADDRESS=", "REDIS_SENTINELS="+strings.Join(r.nodes, ","), "REDIS_MASTER=picket")
	} else {
		cmd.Env = append(cmd.Env, "REDIS_ADDRESS="+r.balancer)
	}
	testcluster.Spawn(r.t, p.name, cmd)
}

// startCounter returns the URL of a new counter.
func (r *run) startCounter(lock string, native bool) string {
	c := &counter{lock: lock, picket: r.picket, native: native}
	server := httptest.NewServer(c)
	ctx, cancel := context.WithCancel(context.Background())
	var caller sync.WaitGroup
	if native {
		caller.Go(func() { c.countNatively(ctx) })
	}
	r.counters = append(r.counters, c)
	r.stops = append(r.stops, func() { cancel(); server.Close(); caller.Wait() })
	return server.URL + "/"
}

// injectFaults kills and then pauses the leader, each twice: once while locks
// change hands, and once while their holders stay at work through the election.
func (r *run) injectFaults() {
	r.wantProgress("at the start")
	for _, stall := range []bool{true, false} {
		leader := r.cluster.Leader()
		r.failOver(leader.Kill, stall)
		r.wantProgress("after the leader was killed")
		leader.Start()
		r.cluster.WaitReady()

		leader = r.cluster.Leader()
		r.failOver(leader.Pause, stall)
		r.wantProgress("while the old leader is paused")
		leader.Resume()
		r.cluster.WaitReady()
	}
	r.wantProgress("after the old leader has resumed")
}

// failOver returns when a new leader grants locks. With stall, no holder writes
// until then, so a leader that had forgotten one would let its rival in.
func (r *run) failOver(fault func(), stall bool) {
	if stall {
		for _, c := range r.counters {
			c.stall.Lock()
			defer c.stall.Unlock()
		}
	}
	fault()
	testcluster.Eventually(r.t, "a grant from a new leader", func(ctx context.Context) error {
		_, err := r.cluster.Leader().Acquire(ctx, api.AcquireRequest{Lock: testcluster.NewID()})
		return err
	})
	if stall {
		time.Sleep(time.Second) // more work for the holders, in which their rivals try
	}
}

// wantProgress waits for every library and native caller to make more increments.
func (r *run) wantProgress(when string) {
	r.t.Helper()
	const more = 3
	began := time.Now()
	var library, native []int64
	for _, c := range r.counters {
		library, native = append(library, c.byLibrary.Load()), append(native, c.byNative.Load())
	}
	testcluster.Eventually(r.t, "progress "+when, func(context.Context) error {
		var stuck []error
		for i, c := range r.counters {
			byLibrary, byNative := c.byLibrary.Load()-library[i], c.byNative.Load()-native[i]
			if byLibrary < more || c.native && byNative < more {
				stuck = append(stuck, fmt.Errorf("%s has %d more increments by the library, and %d by the native caller", c.lock, byLibrary, byNative))
			}
		}
		return errors.Join(stuck...)
	})
	r.t.Logf("progress %s took %v", when, time.Since(began).Round(time.Millisecond))
}

// stop ends all work on the counters. A program's later requests are refused.
func (r *run) stop() {
	var all sync.WaitGroup
	for _, stop := range r.stops {
		all.Go(stop)
	}
	all.Wait()
	r.stops = nil
}

// finish checks the counters.
func (r *run) finish() {
	r.stop()
	for _, c := range r.counters {
		r.t.Logf("%s: %d increments by the library, with %d tokens validated, and %d by the native caller",
			c.lock, c.byLibrary.Load(), c.validated.Load(), c.byNative.Load())
		if err := c.check(); err != nil {
			r.t.Errorf("%s: %v", c.lock, err)
		}
	}
}
