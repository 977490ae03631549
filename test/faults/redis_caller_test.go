package faults

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/testing/redistest"
)

// outcome is what a reply says of its command.
type outcome string

const (
	applied    outcome = "applied"
	notApplied outcome = "not applied"
	unknown    outcome = "unknown"
)

// redisReply is what became of one command.
type redisReply struct {
	resp.Value
	outcome        outcome
	sent, received time.Duration
}

// redisCaller speaks the Redis protocol, for one goroutine. Like a TCP balancer,
// it gives each new connection to any node. It never sends a command again.
type redisCaller struct {
	round *round
	rng   *rand.Rand
	// timeout is how long it waits for a reply before it hangs up.
	timeout time.Duration

	conn *redistest.Client // nil while there is none
	node string
}

// connect reports whether there is a connection, after one attempt if there was none.
func (c *redisCaller) connect(ctx context.Context) bool {
	return c.conn != nil || c.connectTo(ctx, c.rng.IntN(len(c.round.wire.nodes)))
}

func (c *redisCaller) connectTo(ctx context.Context, node int) bool {
	attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	w := c.round.wire
	conn, err := redistest.Connect(attempt, c.round.redisAddresses[node], w.tls)
	if err == nil {
		c.conn, c.node, conn.Timeout = conn, w.nodes[node].Name, c.timeout
		if c.greet() {
			return true
		}
	}
	c.hangUp()
	clock.Sleep(ctx, retryPause)
	return false
}

func (c *redisCaller) greet() bool {
	hello := []string{"HELLO", pick(c.rng, []string{"2", "3"})}
	if key := c.round.wire.key; key != "" {
		hello = append(hello, "AUTH", "default", key)
	}
	reply, err := c.conn.Do(hello...)
	return err == nil && c.outcomeOf(hello[:2], reply) == applied
}

func (c *redisCaller) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// pipeline sends commands together, and returns a reply for each. Its mishap is
// that the caller hangs up with the commands on their way.
func (c *redisCaller) pipeline(ctx context.Context, commands ...[]string) []redisReply {
	replies := make([]redisReply, len(commands))
	if !c.connect(ctx) {
		for i := range replies {
			replies[i].outcome = notApplied
		}
		return replies
	}
	w := c.round.wire
	sent := w.history.now()
	err := c.conn.Send(commands...)
	if w.mishap(c.rng) {
		err = errDropped
	}
	for i, command := range commands {
		reply := redisReply{outcome: unknown, sent: sent}
		if err == nil {
			reply.Value, err = c.conn.Receive()
		}
		if err == nil {
			reply.outcome, reply.received = c.outcomeOf(command, reply.Value), w.history.now()
		}
		replies[i] = reply
	}
	if err != nil {
		c.hangUp()
	}
	if replies[0].outcome == applied {
		w.history.redisAnswered.Add(1)
	} else {
		clock.Sleep(ctx, retryPause)
	}
	return replies
}

// outcomeOf fails the round on an error that no fault explains.
func (c *redisCaller) outcomeOf(command []string, reply resp.Value) outcome {
	switch {
	case reply.Kind != resp.KindError:
		return applied
	case strings.HasPrefix(reply.Text, "LOADING "):
		return notApplied
	case !strings.HasPrefix(reply.Text, "ERR outcome unknown"):
		c.wrongReply(command, reply)
	}
	return unknown
}

func (c *redisCaller) wrongReply(command []string, reply resp.Value) {
	c.round.t.Error(violated("replies", "at %v, %s answered %q with %s", c.round.wire.history.now(), c.node, command, redistest.Format(reply)))
}

// startRedisWorkers starts the workers of each style of lock, with a native rival,
// and those of the counters.
func (r *round) startRedisWorkers() {
	for _, style := range keyStyles() {
		lock := r.startHTTPWorkers(rivalOfKeys(), style.cell, 1)[0]
		for range workersPerCell {
			w := &keyWorker{r.newRedisCaller(attemptTimeout), style, lock}
			w.repeat(w.turn)
		}
	}
	for i := range countWorkers {
		// These outwait any fault, to hear what the node makes of it.
		w := &countWorker{redisCaller: r.newRedisCaller(10 * time.Second), key: privateCounters(i)}
		w.repeat(w.turn)
	}
}

func (r *round) newRedisCaller(timeout time.Duration) *redisCaller {
	return &redisCaller{round: r, rng: split(r.rng), timeout: timeout}
}

// repeat starts a worker that uses this caller.
func (c *redisCaller) repeat(turn func(context.Context)) {
	crew := &c.round.crew
	crew.Go(func() {
		defer c.hangUp()
		for clock.Sleep(crew.stop, upTo(c.rng, c.round.plan.rest)) {
			if c.connect(crew.ctx) {
				turn(crew.ctx)
			}
		}
	})
}
