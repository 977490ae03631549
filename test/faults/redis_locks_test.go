package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/clock"
	"github.com/picketlock/picket/internal/resp"
)

// A Redis key is an exclusive claim by another protocol. So each command is recorded
// as the native call that it amounts to, and the same checkers judge both:
//
//	command and reply                       recorded as
//	a take, and PICKET.TOKEN behind it      an acquire that does not wait
//	an extension, a re-entry or a PTTL      a renewal, with the lease that it promises
//	a release                               a release
//	any of those that finds another owner   a validation that says stale
//	a LOADING reply                         nothing, so that it can explain no event

// keyStyle is one way to keep a lock in a key. Each of its commands replies with a
// positive number or OK for yes, and with zero or nil for no.
type keyStyle struct {
	cell                        string
	take, extend, pttl, release keyCommand
	reenter, leave              keyCommand // nil unless re-entrant; both reply with the depth
}

type keyCommand func(lock, owner, ttlMs string) []string

func script(source string) keyCommand {
	return func(lock, owner, ttlMs string) []string { return []string{"EVAL", source, "1", lock, owner, ttlMs} }
}

func keyStyles() []keyStyle {
	const (
		ownsString = `if redis.call('get', KEYS[1]) ~= ARGV[1] then return 0 end `
		ownsHash   = `if redis.call('hexists', KEYS[1], ARGV[1]) == 0 then return 0 end `
		isFree     = `if redis.call('exists', KEYS[1]) == 1 then return 0 end `
		extend     = `return redis.call('pexpire', KEYS[1], ARGV[2])`
		pttl       = `return redis.call('pttl', KEYS[1]) + 1`
		enter      = `local depth = redis.call('hincrby', KEYS[1], ARGV[1], 1) redis.call('pexpire', KEYS[1], ARGV[2]) return depth`
		leave      = `local depth = redis.call('hincrby', KEYS[1], ARGV[1], -1)
			if depth > 0 then redis.call('pexpire', KEYS[1], ARGV[2])
			else redis.call('del', KEYS[1]) redis.call('publish', 'freed:' .. KEYS[1], 0) end
			return depth + 1`
	)
	return []keyStyle{{
		cell:   "redis/string",
		take:   func(lock, owner, ttlMs string) []string { return []string{"SET", lock, owner, "NX", "PX", ttlMs} },
		extend: script(ownsString + extend), pttl: script(ownsString + pttl), release: script(ownsString + `return redis.call('del', KEYS[1])`),
	}, {
		cell: "redis/hash",
		take: script(isFree + enter), extend: script(ownsHash + extend), pttl: script(ownsHash + pttl),
		release: func(lock, owner, _ string) []string { return []string{"HDEL", lock, owner} },
		reenter: script(ownsHash + enter), leave: script(ownsHash + leave),
	}}
}

// rivalOfKeys is how a native worker uses a lock that keys hold too.
func rivalOfKeys() kind {
	return kind{locks: []string{"a"}, shape: func(rng *rand.Rand, r *api.AcquireRequest) {
		if chance(rng, 30) {
			r.Mode = api.Shared
		} else if chance(rng, 10) {
			r.MinHoldMs = 1 + rng.Int64N(50)
		}
	}}
}

// keyWorker takes and gives up one lock as a Redis library would, under a new owner
// each time. Now and then it pauses past its expiry, or dies.
type keyWorker struct {
	*redisCaller
	style keyStyle
	lock  string
}

// tenure is a key that a worker has tried to create. The claim's id is its owner.
type tenure struct {
	*api.AcquireRequest
	token uint64
}

func (k *tenure) command(c keyCommand) []string { return c(k.Lock, k.ID, fmt.Sprint(*k.TTLMs)) }

func askToken(lock, owner, _ string) []string { return []string{"PICKET.TOKEN", lock, owner} }

func (r redisReply) yes() bool { return r.outcome == applied && (r.Int > 0 || r.Text == "OK") }

func (w *keyWorker) turn(ctx context.Context) {
	k := &tenure{AcquireRequest: claimOn(w.lock, 200*time.Millisecond+upTo(w.rng, 600*time.Millisecond), 0)}
	if !w.take(ctx, k) {
		return
	}
	dies, depthKnown := false, w.style.leave != nil
	w.round.counters.increment(w.lock, k.token, func() {
		switch n := w.rng.IntN(100); {
		case n < 2:
			dies = true
		case n < 6: // it wakes about when its key expires, and goes on
			clock.Sleep(ctx, millis(*k.TTLMs)-30*time.Millisecond+upTo(w.rng, 60*time.Millisecond))
			w.renew(ctx, k, w.style.extend, 1)
		case n < 50 && w.style.reenter != nil:
			depthKnown = w.renew(ctx, k, w.style.reenter, 2) && w.renew(ctx, k, w.style.leave, 2)
		case n < 65:
			w.renew(ctx, k, w.style.extend, 1)
		case n < 75:
			w.askPTTL(ctx, k)
		case n < 85:
			newCaller(w.round.wire, w.rng).inBackground(k.validation(), 0)
		}
	})
	if dies {
		return
	}
	release := w.style.release
	if depthKnown {
		release = w.style.leave
	}
	w.record(k, w.send(ctx, k, release, 1), api.Call{Release: &api.IDRequest{ID: k.ID}}, &api.Answer{Release: &api.Released{Released: true}})
	if chance(w.rng, 20) {
		reply := w.send(ctx, k, askToken, int64(k.token))
		w.record(k, reply, k.validation(), &api.Answer{Validate: &api.Validity{Valid: true, Mode: api.Exclusive}})
	}
}

// take reports whether the worker has got the lock, and knows its token.
func (w *keyWorker) take(ctx context.Context, k *tenure) bool {
	replies := w.pipeline(ctx, k.command(w.style.take), k.command(askToken))
	taken, token := replies[0], replies[1]
	o := &op{Node: w.node, Sent: taken.sent, Call: api.Call{Acquire: k.AcquireRequest}, Redis: true}
	switch refused := taken.outcome != unknown && !taken.yes(); {
	case refused && token.yes():
		w.round.t.Error(violated("once", "%s owns %s, though %s answered its take with %+v", k.ID, k.Lock, w.node, taken))
		return false
	case taken.outcome == notApplied:
		return false
	case refused:
		o.Received, o.Answer = taken.received, refusalOf(api.CodeBusy)
	case token.yes():
		k.token = uint64(token.Int)
		o.Received, o.Answer = token.received, &api.Answer{Acquire: &api.Grant{Token: k.token, LeaseMs: *k.TTLMs, TTLMs: *k.TTLMs}}
	case taken.yes() && token.outcome == applied && token.received < taken.sent+millis(*k.TTLMs) &&
		!w.round.wire.history.revokeSent(k.Lock, taken.sent):
		w.round.t.Error(violated("once", "%s told %s that it had %s, but it is not the owner", w.node, k.ID, k.Lock))
	default: // the key may exist, with a token that nobody knows
		w.pipeline(ctx, k.command(w.style.release))
	}
	w.round.wire.history.add(o)
	return k.token != 0
}

// send sends one command, whose reply must be want or a no.
func (w *keyWorker) send(ctx context.Context, k *tenure, c keyCommand, want int64) redisReply {
	reply := w.pipeline(ctx, k.command(c))[0]
	if reply.outcome == applied && (reply.Kind != resp.KindInteger && reply.Kind != resp.KindNull || reply.Int != 0 && reply.Int != want) {
		w.wrongReply(k.command(c), reply.Value)
	}
	return reply
}

// renew sends a command that gives the key its whole TTL again.
func (w *keyWorker) renew(ctx context.Context, k *tenure, c keyCommand, want int64) bool {
	reply := w.send(ctx, k, c, want)
	w.recordLease(k, reply, *k.TTLMs)
	return reply.yes()
}

// askPTTL takes the key's PTTL as a promise. The script adds 1, so that 0 means no,
// and the PTTL itself may be rounded up.
func (w *keyWorker) askPTTL(ctx context.Context, k *tenure) {
	reply := w.pipeline(ctx, k.command(w.style.pttl))[0]
	w.recordLease(k, reply, reply.Int-2)
}

func (w *keyWorker) recordLease(k *tenure, reply redisReply, leaseMs int64) {
	w.record(k, reply, api.Call{Renew: &api.IDRequest{ID: k.ID}}, &api.Answer{Renew: &api.Renewal{Token: k.token, LeaseMs: leaseMs, TTLMs: *k.TTLMs}})
}

func (k *tenure) validation() api.Call {
	return api.Call{Validate: &api.ValidateRequest{Lock: k.Lock, Token: k.token}}
}

// record adds a command on an owned key to the history, as call, with the answer
// that a yes amounts to.
func (w *keyWorker) record(k *tenure, reply redisReply, call api.Call, yes *api.Answer) {
	o := &op{Node: w.node, Sent: reply.sent, Received: reply.received, Call: call, Redis: true}
	switch {
	case reply.outcome == notApplied:
		return
	case reply.yes():
		o.Answer = yes
	case reply.outcome == applied:
		o.Call, o.Answer = k.validation(), refusalOf(api.CodeStaleToken)
	}
	w.round.wire.history.add(o)
}
