// Package flood measures what one API key's floods do to another key's renewals.
package flood

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/bench/internal/system"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/load"
)

const (
	// maxConnections is low, so that a flood can reach it within the benchmark's own open files.
	maxConnections = 1000
	leaseTTL       = 5 * time.Second
	// renewEvery spaces the quiet key's renewals. Each is sent on time, whether or
	// not the last was answered, so a stall shows in the percentiles.
	renewEvery = 5 * time.Millisecond
)

// Result is the quiet key's renewals during one flood.
type Result struct {
	Flood    string        `json:"flood"`
	Renewals int64         `json:"renewals"`
	P99      time.Duration `json:"p99_ns"`
	Slowest  time.Duration `json:"slowest_ns"`
	// Failed counts the renewals that did not succeed, and Lost the leases that ended.
	Failed int64 `json:"failed"`
	Lost   int   `json:"lost"`
	// NewLeader says that another node led at the end.
	NewLeader bool `json:"new_leader"`
	// Sent counts the flood's requests, or the ordinary load's cycles.
	Sent int64 `json:"sent"`
	// Resident is the largest node's memory at the end.
	Resident int64 `json:"resident"`
}

// Run measures each flood for duration, on a new cluster. The first result is
// that of ordinary full load.
func Run(ctx context.Context, lab *system.Lab, duration time.Duration) (results []Result, err error) {
	dir, err := os.MkdirTemp("", "picket-bench-keys-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	keysFile, secretFile := filepath.Join(dir, "keys.json"), filepath.Join(dir, "secret")
	quietKey, quietErr := keys.Add(keysFile, keys.Key{Name: "quiet", Role: keys.Lock})
	floodKey, floodErr := keys.Add(keysFile, keys.Key{Name: "flood", Role: keys.Lock})
	if err := errors.Join(quietErr, floodErr, os.WriteFile(secretFile, []byte(rand.Text()), 0o600)); err != nil {
		return nil, err
	}
	for _, f := range floods {
		picket, err := system.NewPicketWithKey(lab, quietKey,
			"--keys-file", keysFile, "--cluster-secret-file", secretFile, "--max-connections", fmt.Sprint(maxConnections))
		if err != nil {
			return nil, err
		}
		result, err := measure(ctx, picket, f, quietKey, floodKey, duration)
		err = errors.Join(err, picket.Servers().Check())
		if picket.Servers().Kill(); err != nil {
			return nil, fmt.Errorf("%s: %w", f.name, err)
		}
		log.Printf("floods: %+v", result)
		results = append(results, result)
	}
	return results, nil
}

func measure(ctx context.Context, picket *system.Picket, f flood, quietKey, floodKey string, duration time.Duration) (Result, error) {
	result := Result{Flood: f.name}
	leaders, err := picket.Leader(ctx)
	if err != nil {
		return result, err
	}
	nodes := append(leaders.Addrs(), picket.Servers().Without(leaders[0]).Addrs()...)
	flooder := newFlooder(nodes, floodKey)
	if f.prepare != nil {
		if err := f.prepare(ctx, flooder); err != nil {
			return result, err
		}
	}
	quiet, err := takeLeases(ctx, nodes[:2], quietKey)
	if err != nil {
		return result, err
	}
	flooding, stop := context.WithCancel(ctx)
	flooded := make(chan error, 1)
	go func() { flooded <- f.run(flooding, flooder) }()
	renew(ctx, quiet, duration/4, new(Result)) // while the flood builds up
	renew(ctx, quiet, duration, &result)
	for _, s := range picket.Servers() {
		resident, _ := s.Resident() // Run reports a node that has died
		result.Resident = max(result.Resident, resident)
	}
	stop()
	err = <-flooded
	result.Sent = flooder.sent.Load()
	for _, l := range quiet {
		if l.lost.Load() {
			result.Lost++
		}
	}
	if err == nil {
		leaders, err = picket.Leader(ctx)
	}
	result.NewLeader = err == nil && leaders[0].Addr != nodes[0]
	return result, err
}

// lease is a claim of the quiet key, and the way to its node.
type lease struct {
	caller
	renewal []byte
	lost    atomic.Bool
}

// takeLeases takes two leases through each node: one is renewed on connections that
// stay open, and the other on a new connection each time.
func takeLeases(ctx context.Context, nodes []string, key string) (leases []*lease, err error) {
	for _, node := range nodes {
		for _, fresh := range []bool{false, true} {
			id := rand.Text()
			l := &lease{renewal: fmt.Appendf(nil, `{"id":%q}`, id)}
			l.caller = caller{node, key, &http.Transport{DisableKeepAlives: fresh, MaxIdleConnsPerHost: 16}}
			claim := fmt.Appendf(nil, `{"id":%q,"lock":"quiet/%d","ttl_ms":%d}`, id, len(leases), leaseTTL.Milliseconds())
			if err := l.want(ctx, "/v1/acquire", claim); err != nil {
				return nil, err
			}
			leases = append(leases, l)
		}
	}
	return leases, nil
}

// renew renews the leases in turn, without retries.
func renew(ctx context.Context, leases []*lease, duration time.Duration, result *Result) {
	var latency load.Histogram
	var failed atomic.Int64
	var open sync.WaitGroup
	began := time.Now()
	for i := 0; time.Duration(i)*renewEvery < duration && ctx.Err() == nil; i++ {
		due, l := began.Add(time.Duration(i)*renewEvery), leases[i%len(leases)]
		time.Sleep(time.Until(due))
		open.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, leaseTTL)
			defer cancel()
			status, _ := l.call(ctx, "/v1/renew", l.renewal) // an error leaves the status at zero
			latency.Add(time.Since(due))
			if status != http.StatusOK {
				failed.Add(1)
			}
			if status == http.StatusGone {
				l.lost.Store(true)
			}
		})
	}
	open.Wait()
	result.Renewals, result.Failed = int64(latency.Count()), failed.Load()
	result.P99, result.Slowest = latency.Latency().P99, latency.Latency().Max
}

// caller sends one key's requests to one node.
type caller struct {
	node, key string
	transport *http.Transport
}

// open sends a POST, or a GET if body is nil.
func (c caller) open(ctx context.Context, path string, body []byte, accept string) (*http.Response, error) {
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.node+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.key}, "Accept": {accept}}
	return c.transport.RoundTrip(request)
}

// call reads the reply and drops it, which leaves the processors to the nodes.
func (c caller) call(ctx context.Context, path string, body []byte) (status int, err error) {
	reply, err := c.open(ctx, path, body, "*/*")
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	return reply.StatusCode, err
}

func (c caller) want(ctx context.Context, path string, body []byte) error {
	status, err := c.call(ctx, path, body)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s: status %d", path, status)
	}
	return err
}
