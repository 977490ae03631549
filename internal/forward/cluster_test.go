package forward

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/raft"
)

// member is a real node with its service, and no front.
type member struct {
	*raft.Node
	service *service.Service
}

func openCluster(tb testing.TB) (members []member) {
	tb.Helper()
	var servers []*httptest.Server
	var peers []raft.Peer
	for i := range 3 {
		server := httptest.NewUnstartedServer(nil)
		tb.Cleanup(server.Close)
		servers, peers = append(servers, server), append(peers, raft.Peer{Name: fmt.Sprint("n", i+1), Address: server.Listener.Addr().String()})
	}
	dial := func(ctx context.Context, to raft.Peer) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", to.Address)
	}
	for i, server := range servers {
		metrics := prometheus.NewRegistry()
		node, err := raft.Open(raft.Config{
			Name: peers[i].Name, DataDir: tb.TempDir(), Peers: peers, Dial: dial, ElectionTimeout: 500 * time.Millisecond,
			MaxClaims: 100_000, SnapshotEntries: 100_000, Log: slog.New(slog.DiscardHandler), Metrics: metrics, Wall: time.Now,
		})
		if err != nil {
			tb.Fatal(err)
		}
		tb.Cleanup(func() { node.Close() })
		members = append(members, member{node, service.New(service.Config{
			Node: service.RaftNode(node), Forwarder: New(node, dial, false), MaxWaits: 10, Metrics: metrics,
		})})
		server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _ = node.ServePeer(w, r) })
		server.Start()
	}
	for _, m := range members {
		testcluster.Eventually(tb, m.Name()+" is ready", func(context.Context) error {
			if !m.Ready() {
				return errors.New("it is not")
			}
			return nil
		})
	}
	return members
}

// connect returns a function that runs one command on a new connection.
func (m member) connect(ctx context.Context) func(command ...string) (string, *api.Error) {
	caller, batch := new(service.Caller), keyspace.Batch{Conn: rand.Text()}
	_ = m.service.Authenticate(caller) // keys are off
	return func(command ...string) (string, *api.Error) {
		batch.Seq, batch.Commands = batch.Seq+1, [][]string{command}
		replies, err := m.service.Redis(ctx, caller, &batch)
		if err != nil {
			return "", err
		}
		return replies[0], nil
	}
}

func TestRedisCommandsApplyOnceWhileTheLeadMoves(t *testing.T) {
	members := openCluster(t)
	var counting sync.WaitGroup
	var stop atomic.Bool
	defer counting.Wait()
	defer stop.Store(true)
	var answered atomic.Int64
	for i := range 12 {
		// Each counter has its own step, so a reply that went astray would show.
		do, key, step := members[i%3].connect(t.Context()), fmt.Sprint("counter", i), 1000+i
		counting.Go(func() {
			for sure, unsure := 0, 0; !stop.Load(); {
				reply, err := do("INCRBY", key, strconv.Itoa(step))
				var got int
				switch _, _ = fmt.Sscanf(reply, ":%d", &got); {
				case err != nil && err.Code == api.CodeOutcomeUnknown:
					unsure++
				case err != nil:
				case got%step != 0 || got/step <= sure || got/step > sure+unsure+1:
					t.Errorf("%s got %q after %d steps of %d, and %d unknown", key, reply, sure, step, unsure)
					return
				default:
					sure, unsure = got/step, 0
					answered.Add(1)
				}
			}
		})
	}
	for range 5 {
		before := answered.Load()
		testcluster.Eventually(t, "commands, and then a leadership transfer", func(ctx context.Context) error {
			for _, m := range members {
				if m.View().Local() && answered.Load() > before+50 {
					return m.MoveLeader(ctx, "")
				}
			}
			return errors.New("no leader has committed enough")
		})
	}
}

func TestRenewalsOvertakeAFloodOfEndlessScripts(t *testing.T) {
	const flooders = 64
	members := openCluster(t)
	ctx, stop := context.WithCancel(t.Context())
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	var stopped atomic.Int64
	for i := range flooders {
		do := members[i%3].connect(ctx)
		flood.Go(func() {
			for ctx.Err() == nil {
				if reply, _ := do("EVAL", "while true do end", "0"); strings.HasPrefix(reply, "-") {
					stopped.Add(1)
				}
			}
		})
	}
	do := members[0].connect(ctx)
	var waited []int64 // in scripts that ran meanwhile
	for deadline := time.Now().Add(testcluster.Patience); stopped.Load() < flooders/2; {
		if time.Now().After(deadline) {
			t.Fatalf("only %d scripts were stopped", stopped.Load())
		}
		before := stopped.Load()
		if reply, err := do("SET", "lock", "me", "PX", "60000"); err == nil && reply != "+OK\r\n" {
			t.Fatalf("the renewal got %q", reply)
		}
		waited = append(waited, stopped.Load()-before)
	}
	if slices.Sort(waited); waited[len(waited)/2] > flooders/4 {
		t.Fatalf("renewals waited for so many scripts: %v", waited)
	}
}

// BenchmarkRedisCycle takes and frees locks as redsync does.
func BenchmarkRedisCycle(b *testing.B) {
	const unlock = `if redis.call("GET", KEYS[1]) == ARGV[1] then return redis.call("DEL", KEYS[1]) end return 0`
	for _, m := range openCluster(b) {
		for _, callers := range []int{1, 512} {
			b.Run(fmt.Sprintf("leader=%t/callers=%d", m.View().Local(), callers), func(b *testing.B) {
				b.ReportAllocs()
				var running sync.WaitGroup
				var begun atomic.Int64
				for range callers {
					do, key := m.connect(b.Context()), rand.Text()
					running.Go(func() {
						for begun.Add(1) <= int64(b.N) {
							_, _ = do("SET", key, key, "PX", "8000", "NX") // the unlock shows a failure
							if reply, err := do("EVAL", unlock, "1", key, key); reply != ":1\r\n" {
								b.Errorf("the unlock got %q and %v", reply, err)
							}
						}
					})
				}
				running.Wait()
			})
		}
	}
}
