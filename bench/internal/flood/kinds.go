package flood

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/load"
	"github.com/picketlock/picket/internal/load/picketload"
)

const (
	floodCallers    = 250
	ordinaryCallers = 512
	pagePath        = "/v1/locks?limit=1000"
)

// flood is one way to overload a cluster. run returns once ctx has ended.
type flood struct {
	name         string
	prepare, run func(context.Context, *flooder) error
}

var floods = []flood{
	{"ordinary full load", nil, cycles(ordinaryCallers)},
	{"batches of releases", nil, repeat("/v1/batch", batchOf(api.MaxBatchCalls, `{"release":{"id":"%020d"}}`))},
	{"batches of renewals", nil, repeat("/v1/batch", batchOf(api.MaxBatchCalls, `{"renew":{"id":"%020d"}}`))},
	{"batches of acquires", nil, repeat("/v1/batch", batchOf(api.MaxBatchCalls, `{"acquire":{"lock":"flood/%d","ttl_ms":500}}`))},
	{"single calls, from 2,000 callers", nil, repeatFrom(2000, "/v1/release", []byte(`{"id":"0123456789abcdef"}`))},
	{"claims of the largest size", nil, repeat("/v1/acquire", largestClaim())},
	{"waiters on one lock", nil, repeat("/v1/batch", batchOf(api.MaxBatchCalls, `{"acquire":{"lock":"hot","label":"%d","wait_ms":2000}}`))},
	{"large pages", storeLargeValues, repeat(pagePath, nil)},
	{"unread pages", storeLargeValues, unreadPages},
	{"searches of the history", fillHistory, repeat("/v1/events?prefix=none/", nil)},
	{"stalled connections with no key", nil, together(stalledConnections, cycles(8))},
	{"5,000 idle event streams", openStreams(5000, "?prefix=none/"), cycles(8)},
	{"1,000 busy event streams", openStreams(1000, ""), cycles(8)},
}

// flooder is the flooding key, with an HTTP/2 connection to each node.
type flooder struct {
	nodes   []string // the leader first
	callers []caller
	sent    atomic.Int64
}

func newFlooder(nodes []string, key string) *flooder {
	f := &flooder{nodes: nodes}
	for _, node := range nodes {
		// The small window keeps unread replies on the node.
		transport := &http.Transport{Protocols: new(http.Protocols), MaxConnsPerHost: 1, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
		transport.Protocols.SetUnencryptedHTTP2(true)
		f.callers = append(f.callers, caller{node, key, transport})
	}
	return f
}

// spread runs count callers over all the nodes. Each repeats send until ctx ends.
// A flood goes on whatever it is answered.
func (f *flooder) spread(ctx context.Context, count int, send func(caller)) error {
	var running sync.WaitGroup
	for i := range count {
		running.Go(func() {
			for ctx.Err() == nil {
				f.sent.Add(1)
				send(f.callers[i%len(f.callers)])
			}
		})
	}
	running.Wait()
	return nil
}

func repeat(path string, body []byte) func(context.Context, *flooder) error {
	return repeatFrom(floodCallers, path, body)
}

func repeatFrom(callers int, path string, body []byte) func(context.Context, *flooder) error {
	return func(ctx context.Context, f *flooder) error {
		return f.spread(ctx, callers, func(c caller) { _, _ = c.call(ctx, path, body) })
	}
}

func together(runs ...func(context.Context, *flooder) error) func(context.Context, *flooder) error {
	return func(ctx context.Context, f *flooder) error {
		var group errgroup.Group
		for _, run := range runs {
			group.Go(func() error { return run(ctx, f) })
		}
		return group.Wait()
	}
}

// cycles acquires and releases through the Go client, with a lock for each caller.
func cycles(callers int) func(context.Context, *flooder) error {
	return func(ctx context.Context, f *flooder) error {
		c, err := client.New(client.Config{Endpoints: f.nodes, APIKey: f.callers[0].key})
		if err != nil {
			return err
		}
		defer c.Close()
		result, err := load.Run(ctx, load.Workload{Callers: callers, Locks: callers, Prefix: "load/", Warmup: time.Millisecond, Duration: time.Hour}, picketload.Opener(c))
		f.sent.Add(int64(result.Cycles))
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
}

// batchOf numbers its calls through the one verb of format.
func batchOf(count int, format string) []byte {
	calls := make([]string, count)
	for i := range calls {
		calls[i] = fmt.Sprintf(format, i)
	}
	return []byte(`{"calls":[` + strings.Join(calls, ",") + `]}`)
}

func largestClaim() []byte {
	names := make([]string, api.MaxLocksPerClaim)
	for i := range names {
		names[i] = fmt.Sprintf(`"%0*d"`, api.MaxNameBytes, i)
	}
	return fmt.Appendf(nil, `{"mode":"shared","ttl_ms":1000,"locks":[%s],"value":"%s"}`, strings.Join(names, ","), strings.Repeat("v", api.MaxValueBytes))
}

// storeLargeValues makes 20 MB of state.
func storeLargeValues(ctx context.Context, f *flooder) error {
	for i := range 25 {
		call := `{"acquire":{"lock":"` + fmt.Sprint(i) + `/%d","ttl_ms":3600000,"value":"` + strings.Repeat("v", api.MaxValueBytes) + `"}}`
		if err := f.callers[0].want(ctx, "/v1/batch", batchOf(200, call)); err != nil {
			return err
		}
	}
	return nil
}

// fillHistory makes 100,000 events.
func fillHistory(ctx context.Context, f *flooder) error {
	for i := range 100 {
		if err := f.callers[0].want(ctx, "/v1/batch", batchOf(api.MaxBatchCalls, `{"acquire":{"lock":"`+fmt.Sprint(i)+`/%d","ttl_ms":3600000}}`)); err != nil {
			return err
		}
	}
	return nil
}

func unreadPages(ctx context.Context, f *flooder) error {
	return f.spread(ctx, 2*floodCallers, func(c caller) {
		if reply, err := c.open(ctx, pagePath, nil, "*/*"); err == nil {
			defer reply.Body.Close()
			if reply.StatusCode == http.StatusOK {
				<-ctx.Done()
			}
		}
	})
}

// stalledConnections keeps more connections open on two nodes than they allow, each
// with half a request. It opens one again a moment after the node has closed it.
func stalledConnections(ctx context.Context, f *flooder) error {
	const halfRequest = "POST /v1/acquire HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{"
	two := &flooder{callers: f.callers[:2]}
	defer func() { f.sent.Add(two.sent.Load()) }()
	return two.spread(ctx, 2*(maxConnections+maxConnections/5), func(c caller) {
		defer clock.Sleep(ctx, 250*time.Millisecond)
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.node)
		if err != nil {
			return
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		if _, err := io.WriteString(conn, halfRequest); err == nil {
			_, _ = io.Copy(io.Discard, conn) // until either side closes it
		}
	})
}

// openStreams opens event streams, which are read until their nodes are killed.
func openStreams(count int, query string) func(context.Context, *flooder) error {
	return func(ctx context.Context, f *flooder) error {
		var opening errgroup.Group
		opening.SetLimit(floodCallers)
		for i := range count {
			opening.Go(func() error {
				reply, err := f.callers[i%len(f.callers)].open(ctx, "/v1/events"+query, nil, "text/event-stream")
				if err != nil {
					return err
				}
				go func() {
					defer reply.Body.Close()
					_, _ = io.Copy(io.Discard, reply.Body) // it ends with an error
				}()
				if reply.StatusCode != http.StatusOK {
					return fmt.Errorf("stream %d got %s", i, reply.Status)
				}
				return nil
			})
		}
		return opening.Wait()
	}
}
