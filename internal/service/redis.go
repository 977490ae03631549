package service

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/rediscmd"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/internal/share"
)

const (
	// MaxRedisBatchBytes bounds RedisBatchSize.
	MaxRedisBatchBytes = 1 << 20
	// argumentBytes is what an argument counts as, besides its text.
	argumentBytes = 16
)

// These name Redis calls in the metrics. They are no rows of the table of calls.
var (
	redisKind     = &Kind{Name: "redis"}
	subscribeKind = &Kind{Name: "redis_subscribe"}
)

// redisState is what a Service keeps for Redis callers.
type redisState struct {
	node    redislog.Node
	address string
	// runner is used only while a job is drafted, and so by one goroutine at a time.
	runner *rediscmd.Runner

	channels *channelHub
	unread   *share.Pool

	topology        atomic.Pointer[Topology]
	topologyChanged chan struct{}
}

// startRedis readies any node to lead Redis callers, even one with no front of its own.
func (s *Service) startRedis(address string) {
	r := &s.redis
	r.node, r.address, r.channels, r.unread = s.node.Redis(), address, newChannelHub(), share.NewPool(maxAllUnread)
	r.setTopology(new(Topology))
	r.node.Attach(redisFront{s})
	context.AfterFunc(s.accepting, func() {
		for sub := range r.channels.subscribers() {
			sub.mailbox.fail(Refusal(api.CodeUnavailable, "this node is stopping; subscribe on another"))
		}
	})
}

// redisFront is a Service as a redislog.Front.
type redisFront struct{ s *Service }

func (f redisFront) Address() string                       { return f.s.redis.address }
func (f redisFront) HasSubscribers() bool                  { return f.s.redis.channels.hasTopics() }
func (f redisFront) Published(messages []keyspace.Message) { f.s.redis.channels.publish(messages) }
func (f redisFront) Restored()                             { f.s.redis.channels.skip() }
func (f redisFront) ServePeer(conn net.Conn)               { f.s.forwarder.ServeRedis(conn, f.s) }

// RedisBatchSize returns the bytes that a batch of these commands counts as.
func RedisBatchSize(commands ...[]string) (size int) {
	for _, command := range commands {
		for _, argument := range command {
			size += len(argument) + argumentBytes
		}
	}
	return size
}

// Redis runs a batch once, through any change of leader, and returns the replies to
// at least its first command. The rest have not run.
//
// After outcome_unknown the batch may have taken effect, or may yet, but never after
// a later batch of its connection. After any other error it never does. A connection
// has one call at a time, and a higher Seq for each. Its commands must not be
// changed after an error.
func (s *Service) Redis(ctx context.Context, caller *Caller, batch *keyspace.Batch) ([]string, *api.Error) {
	identity, err := s.reauthenticate(caller)
	if err != nil {
		return nil, err
	}
	op := &redisOperation{service: s, caller: identity, batch: *batch, size: RedisBatchSize(batch.Commands...)}
	op.deadline = time.Now().Add(noLeaderTimeout)
	op.run(ctx)
	outcome := outcomeOf(op.err)
	if op.err != nil && ctx.Err() != nil {
		outcome = outcomeCanceled
	}
	s.count(identity, redisKind, outcome)
	return op.replies, op.err
}

// reauthenticate returns the caller with its key as that is now. A Redis connection
// outlasts changes to the keys file.
func (s *Service) reauthenticate(caller *Caller) (*Caller, *api.Error) {
	if caller.key == nil {
		return nil, notAuthenticated()
	}
	identity := &Caller{Secret: caller.Secret, Address: caller.Address, Conn: caller.Conn}
	if err := s.Authenticate(identity); err != nil {
		return nil, err
	}
	return identity, nil
}

// redisOperation carries one batch to a leader. Every attempt has the same
// connection and number, so a leader that finds those in the state returns the
// recorded replies instead of running the batch again.
type redisOperation struct {
	service  *Service
	caller   *Caller
	batch    keyspace.Batch
	size     int
	deadline time.Time

	// mayHaveApplied says that an attempt's outcome is unknown.
	mayHaveApplied bool
	replies        []string
	err            *api.Error
}

// run sets either replies or err.
//
// Invariant: once an attempt may have applied, only replies or outcome_unknown end
// the operation. A later refusal says nothing about that attempt.
func (op *redisOperation) run(ctx context.Context) {
	op.err = checkRedisBatch(&op.batch, op.size)
	if op.err != nil {
		return
	}
	leave, ok := op.service.enterRedisWindow(ctx, op.caller, len(op.batch.Commands), op.size)
	if ok {
		defer leave()
		op.service.retryAcrossLeaders(ctx, false, op)
	}
	switch {
	case op.replies != nil:
		op.err = nil
	case op.mayHaveApplied:
		op.err = Refusal(api.CodeOutcomeUnknown, "the leader was lost, or this node is stopping, and the command may have taken effect%s", retryRefused(op.err))
	case op.err == nil:
		op.err = unavailable()
	}
}

func checkRedisBatch(batch *keyspace.Batch, size int) *api.Error {
	switch {
	case len(batch.Commands) == 0:
		return Invalid("commands", "must not be empty")
	case size > MaxRedisBatchBytes:
		return Refusal(api.CodeTooLarge, "a batch of Redis commands may have at most %d bytes", MaxRedisBatchBytes)
	}
	return nil
}

// beginAttempt dates the batch, unless a copy with an earlier date may exist.
//
// Invariant: no attempt begins after the deadline, whatever has held this node up. The
// client may by then have sent its unlock elsewhere, and locked again as the same owner.
func (op *redisOperation) beginAttempt() (inTime bool) {
	if !op.mayHaveApplied {
		op.batch.Since = op.service.redis.node.Now()
	}
	return time.Now().Before(op.deadline)
}

func (op *redisOperation) runOnLeader(ctx context.Context, _ time.Duration) verdict {
	if !op.beginAttempt() {
		return finished
	}
	type result struct {
		replies []string
		err     *api.Error
	}
	done := make(chan result, 1)
	op.service.submitRedis(op.caller, &op.batch, op.size, func(replies []string, err *api.Error) { done <- result{replies, err} })
	select {
	case r := <-done:
		return op.endAttempt(r.replies, r.err)
	case <-ctx.Done():
		op.mayHaveApplied = true
		return finished
	}
}

func (op *redisOperation) forward(ctx context.Context, to Leader, _ time.Duration) verdict {
	if !op.beginAttempt() {
		return finished
	}
	replies, err := op.service.forwarder.Redis(ctx, to, op.caller, &op.batch)
	refusal, refused := errors.AsType[*api.Error](err)
	switch {
	case refused || err == nil:
		return op.endAttempt(replies, refusal)
	case !notApplied(err):
		op.mayHaveApplied = true
	case op.service.node.Ready() && op.service.redis.node.Format() < 2:
		// The leader may run a release with no Redis front. Only a ready node knows the
		// cluster's format: one with a new disk starts in format 1.
		op.err = oldFormatForRedis()
		return finished
	}
	return retry
}

func (op *redisOperation) endAttempt(replies []string, err *api.Error) verdict {
	switch {
	case err == nil && (len(replies) == 0 || len(replies) > len(op.batch.Commands)):
		op.mayHaveApplied = true // not an answer to this batch
	case err == nil:
		op.replies = replies
		return finished
	case err.Code == api.CodeOutcomeUnknown && err.ID == op.batch.Conn:
		// The leader did not run the batch, since it cannot tell that no copy has run.
		// If there is no other copy, this node lags, and a later date will do.
		if op.mayHaveApplied {
			op.err = err
			return finished
		}
	case err.Code == api.CodeOutcomeUnknown:
		op.mayHaveApplied = true
	case err.Code == api.CodeUnavailable:
	case err.Code == api.CodeOverloaded && op.mayHaveApplied: // worth waiting for the outcome
	default:
		op.err = err
		return finished
	}
	return retry
}

func oldFormatForRedis() *api.Error {
	return Refusal(api.CodeInvalid, "the Redis protocol needs format 2, and the cluster has not switched to it yet; picket status shows which members hold it back")
}
