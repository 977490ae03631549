package faults

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/testing/redistest"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const (
	countWorkers = 4
	// The counters are fields of hashes. A string would get a new token at each change.
	counterPrefix  = "counters/"
	sharedCounters = counterPrefix + "shared"
)

func privateCounters(worker int) string { return fmt.Sprint(counterPrefix, worker) }

// count is one command on a counter. Every connection adds ones to a shared counter,
// and random amounts to a private counter of its own.
type count struct {
	Node    string `json:"node"`
	Counter string `json:"counter"`
	Private bool   `json:"private,omitzero"`
	// Add is zero for a read.
	Add      int64         `json:"add,omitzero"`
	Sent     time.Duration `json:"sent"`
	Received time.Duration `json:"received,omitzero"`
	Outcome  outcome       `json:"outcome"`
	// Value is the counter after the command, if that was applied.
	Value int64 `json:"value"`
}

// countWorker sends pipelines of commands on counters.
type countWorker struct {
	*redisCaller
	key string
	// private is the private counter of privateTo.
	private   string
	privateTo *redistest.Client
}

func (w *countWorker) turn(ctx context.Context) {
	if w.privateTo != w.conn {
		w.private, w.privateTo = testcluster.NewID(), w.conn
	}
	counts := make([]count, 1+w.rng.IntN(w.round.plan.batchSize))
	commands := make([][]string, len(counts))
	onlyReads := chance(w.rng, 20)
	for i := range counts {
		c, key := count{Node: w.node, Counter: "n", Add: 1}, sharedCounters
		if chance(w.rng, 50) {
			c.Counter, c.Private, c.Add, key = w.private, true, 1+w.rng.Int64N(1_000_000), w.key
		}
		switch n := w.rng.IntN(10); {
		case onlyReads || n < 2:
			c.Add, commands[i] = 0, []string{"HGET", key, c.Counter}
		case n < 3:
			commands[i] = []string{"EVAL", "return redis.call('hincrby', KEYS[1], ARGV[1], ARGV[2])", "1", key, c.Counter, fmt.Sprint(c.Add)}
		default:
			commands[i] = []string{"HINCRBY", key, c.Counter, fmt.Sprint(c.Add)}
		}
		counts[i] = c
	}
	for i, reply := range w.pipeline(ctx, commands...) {
		c := &counts[i]
		c.Sent, c.Received, c.Outcome, c.Value = reply.sent, reply.received, reply.outcome, reply.Int
		if c.Outcome != applied {
			continue
		}
		var err error
		if reply.Kind == resp.KindBulk {
			c.Value, err = strconv.ParseInt(reply.Text, 10, 64)
		}
		if err != nil || (reply.Kind == resp.KindInteger) != (c.Add > 0) {
			w.wrongReply(commands[i], reply.Value)
		}
	}
	w.round.wire.history.addCounts(counts)
}

// deleteRedisCounters makes one attempt. The counters have no expiry.
func (r *round) deleteRedisCounters(ctx context.Context) {
	command := []string{"DEL", sharedCounters}
	for i := range countWorkers {
		command = append(command, privateCounters(i))
	}
	c := r.newRedisCaller(attemptTimeout)
	defer c.hangUp()
	c.pipeline(ctx, command)
}
